package payments

import (
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/controls"
	"tollgate/payments/store"
	"tollgate/router"
)

// The notes that hold the operators' controls: the original in home, and each cell's copy.
const (
	controlsNote = "controls"
	copyNote     = "controls-copy"
)

// homeControls is the controls' original.
func (c *Core) homeControls(change *controls.Change) (document controls.Document, err error) {
	if change == nil {
		return readNote[controls.Document](c, controlsNote)
	}
	caller := &Caller{Operator: change.Operator}
	caller.RequestID, caller.IP = change.RequestID, change.IP
	err = c.do(caller, nil, func(w *work) error {
		before, err := store.Decode[controls.Document](w.Notes.Get(controlsNote))
		if err == nil {
			document, err = before.With(*change)
		}
		if err == nil {
			err = w.PutNote(controlsNote, router.Home, document)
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
	return store.Decode[controls.Document](note)
}

// SaveControls keeps a copy, for a start at which home cannot be reached.
func (c *Core) SaveControls(document controls.Document) error {
	return c.do(new(Caller), nil, func(w *work) error { return w.PutNote(copyNote, store.Local, document) }, store.Local)
}
