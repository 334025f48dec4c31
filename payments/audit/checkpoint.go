// Package audit makes the journal tamper-evident.
//
// The store chains each partition's records by hash. Whoever can write the database could redo a chain, so a cell
// also signs its chains' heads, with a key that the database never sees. Copies of those checkpoints, shipped
// elsewhere, show what the chains once were even if every trace in the database is removed.
package audit

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
)

// A Checkpoint is where each of a cell's chains had got to at one moment.
type Checkpoint struct {
	Cell  string     `json:"cell"`
	At    clock.Time `json:"at"`
	Heads []Head     `json:"heads"`
	// ConfirmedBy makes it a confirmation: this operator accepted that a restore had taken the chains back to the heads.
	ConfirmedBy string `json:"confirmed_by,omitzero"`
}

// A Head is the latest record of one partition.
type Head struct {
	Partition int    `json:"partition"`
	Seq       int64  `json:"seq,omitzero"`
	Hash      string `json:"hash,omitzero"`
}

// signed is a checkpoint as it is kept. The signature is of its very bytes.
type signed struct {
	Checkpoint jsontext.Value `json:"checkpoint"`
	Key        PublicKey      `json:"key"`
	Signature  []byte         `json:"signature"`
}

func (c *Config) sign(checkpoint *Checkpoint) []byte {
	text, _ := json.Marshal(checkpoint) // Names and numbers always marshal.
	line, _ := json.Marshal(signed{text, c.Trusted()[0], ed25519.Sign(c.private(), text)})
	return line
}

// open returns a checkpoint, if one of the keys has signed it.
func open(line []byte, trusted []PublicKey) (*Checkpoint, error) {
	var s signed
	checkpoint := new(Checkpoint)
	switch {
	case json.Unmarshal(line, &s) != nil:
		return nil, errors.New("it is not a checkpoint")
	case !slices.Contains(trusted, s.Key):
		return nil, fmt.Errorf("it is signed by the key %v, which is not among those given", s.Key)
	case !ed25519.Verify(s.Key[:], s.Checkpoint, s.Signature):
		return nil, errors.New("its signature is wrong")
	default:
		return checkpoint, json.Unmarshal(s.Checkpoint, checkpoint)
	}
}
