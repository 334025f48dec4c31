// Package controls holds what operators set for a whole deployment while it runs, such as drains.
//
// The home partition has the original. Every process keeps a copy, on disk too, so that no payment waits
// for home and a restart forgets nothing. With no Tollgate cell, the original is in Redis, or there is only the copy.
package controls

import (
	"bytes"
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/problem"
	"tollgate/router"
)

const (
	refreshEvery = 250 * time.Millisecond
	maxControls  = 1000
	maxValue     = 8 << 10
)

// A Document is every control, by a key like "drain/stripe".
type Document map[string]jsontext.Value

// A Change sets one control, or removes it if it has no value.
type Change struct {
	Operator  string         `json:"operator"`
	RequestID string         `json:"request_id,omitzero"`
	IP        string         `json:"ip,omitzero"`
	Key       string         `json:"key"`
	Value     jsontext.Value `json:"value,omitzero"`
	// If Guarded, the change is made only while the control is Was, so that processes can race to make it.
	Guarded bool           `json:"guarded,omitzero"`
	Was     jsontext.Value `json:"was,omitzero"`
}

// With returns the document after a change.
func (d Document) With(change Change) (Document, error) {
	if change.Guarded && !bytes.Equal(d[change.Key], change.Was) {
		return nil, problem.InvalidState.New("%s has just been changed by another; look again", change.Key)
	}
	next := Document{}
	if maps.Copy(next, d); len(change.Value) == 0 {
		delete(next, change.Key)
	} else if next[change.Key] = change.Value; len(next) > maxControls || len(change.Value) > maxValue {
		return nil, problem.InvalidRequest.New("there may be %d controls, of up to %d bytes each", maxControls, maxValue)
	}
	return next, nil
}

// Under returns the controls whose keys have a prefix, by the rest of the key. It leaves out any that is not a T.
func Under[T any](d Document, prefix string) map[string]T {
	found := map[string]T{}
	for key, text := range d {
		var value T
		if name, has := strings.CutPrefix(key, prefix); has && json.Unmarshal(text, &value) == nil {
			found[name] = value
		}
	}
	return found
}

// An Original is where a deployment's controls are shared. With a nil change it only reads them.
type Original func(*Change) (Document, error)

// HomeOp is the Original that a cell serves.
var HomeOp = cluster.Op[*Change, Document]{Name: "controls"}

// AtHome returns the Original in the home partition.
func AtHome(cells *cluster.Cluster) Original {
	return func(change *Change) (Document, error) { return HomeOp.AskOwner(cells, router.Home, change) }
}

// A Board is one process's copy of the controls.
type Board struct {
	original Original // Nil if there is none but the copy.
	save     func(Document) error
	current  atomic.Pointer[Document]

	mu       sync.Mutex // Held from asking until the answer is in force, so that no older one overtakes it.
	watchers []func(Document)
}

// NewBoard starts from the copy that save last wrote.
func NewBoard(saved Document, save func(Document) error, original Original) *Board {
	b := &Board{original: original, save: save}
	b.current.Store(&saved)
	return b
}

// Now returns the controls in force. The caller must not change them.
func (b *Board) Now() Document { return *b.current.Load() }

// Watch calls a function with the controls, now and whenever they change. It must not call the board's Set.
func (b *Board) Watch(watcher func(Document)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers = append(b.watchers, watcher)
	watcher(b.Now())
}

// Set makes a change. This process has it at once, and the others within a moment.
func (b *Board) Set(change Change) error { return b.sync(&change) }

// Refresh fetches the original.
func (b *Board) Refresh() error { return b.sync(nil) }

// Run refreshes until ctx ends. While the original cannot be reached, the copy stays in force.
func (b *Board) Run(ctx context.Context) {
	for range clock.NowAndTicks(ctx, refreshEvery) {
		_ = b.Refresh()
	}
}

func (b *Board) sync(change *Change) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.Now()
	if b.original != nil {
		next, err = b.original(change)
	} else if change != nil {
		next, err = next.With(*change)
	}
	if err != nil || maps.EqualFunc(next, b.Now(), func(a, b jsontext.Value) bool { return bytes.Equal(a, b) }) {
		return err
	}
	if err = b.save(next); err == nil || b.original != nil { // What the original says holds, saved here or not.
		b.current.Store(&next)
		for _, watcher := range b.watchers {
			watcher(next)
		}
	}
	return err
}
