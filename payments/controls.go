package payments

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/conf"
	"tollgate/internal/controls"
	"tollgate/payments/store"
	"tollgate/router"
)

// The notes that hold the operators' controls: the original in home, and each cell's copy.
const (
	controlsNote = "controls"
	copyNote     = "controls-copy"
)

func readControls(note *store.Note) (document controls.Document, err error) {
	if note != nil {
		err = json.Unmarshal([]byte(note.Body), &document)
	}
	return document, err
}

func (w *work) saveControls(name string, partition int, document controls.Document) error {
	text, err := json.Marshal(document, json.Deterministic(true))
	w.Notes.Get(name)
	w.Notes.Put(&store.Note{Name: name, Partition: partition, Body: string(text)})
	return err
}

// homeControls is the controls' original.
func (c *Core) homeControls(change *controls.Change) (document controls.Document, err error) {
	if change == nil {
		note, err := store.Read(c.store, router.Home, func() (*store.Note, error) { return c.store.Note(controlsNote) })
		if err != nil {
			return nil, err
		}
		return readControls(note)
	}
	caller := &Caller{Operator: change.Operator}
	caller.RequestID, caller.IP = change.RequestID, change.IP
	err = c.do(caller, nil, func(w *work) error {
		before, err := readControls(w.Notes.Get(controlsNote))
		if err == nil {
			document, err = before.With(*change)
		}
		if err == nil {
			err = w.saveControls(controlsNote, router.Home, document)
		}
		if err != nil {
			return err
		}
		return w.noteAction(owner{partition: router.Home}, "control", change.Key, struct {
			Before jsontext.Value `json:"before,omitzero"`
			After  jsontext.Value `json:"after,omitzero"`
		}{before[change.Key], change.Value})
	}, router.Home)
	return document, err
}

// SavedControls returns the copy that SaveControls last wrote.
func (c *Core) SavedControls() (controls.Document, error) {
	note, err := c.store.Note(copyNote)
	if err != nil {
		return nil, err
	}
	return readControls(note)
}

// SaveControls keeps a copy, for a start at which home cannot be reached.
func (c *Core) SaveControls(document controls.Document) error {
	return c.do(new(Caller), nil, func(w *work) error { return w.saveControls(copyNote, store.Local, document) }, store.Local)
}

// A ConfigVersion is a config that a process has put in force.
type ConfigVersion struct {
	Process string        `json:"process"`
	Digest  string        `json:"digest"`
	At      clock.Time    `json:"at"`
	Changes []conf.Change `json:"changes,omitempty"` // From the process's last; none at its start.
}

// NoteConfigOp journals a config version in home.
var NoteConfigOp = cluster.Op[ConfigVersion, cluster.None]{Name: "note-config", Timeout: 2 * time.Second}

func (c *Core) noteConfig(v ConfigVersion) (cluster.None, error) {
	return cluster.None{}, c.do(&Caller{Operator: "config"}, nil, func(w *work) error {
		return w.noteAction(owner{partition: router.Home}, "config", v.Digest, v)
	}, router.Home)
}
