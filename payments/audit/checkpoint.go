// Package audit makes the journal tamper-evident.
//
// The store chains each partition's records by hash. Whoever can write the database could redo a chain, so a cell
// also signs its chains' heads, with a key that the database never sees. Copies of those checkpoints, shipped
// elsewhere, show what the chains once were even if every trace in the database is removed.
package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
)

// Config is the audit section.
type Config struct {
	SigningKey conf.Secret   `yaml:"signing_key"` // Signs the checkpoints. A cell needs it.
	PublicKeys []PublicKey   `yaml:"public_keys"` // Other keys whose checkpoints are good: earlier ones, or the next.
	Every      time.Duration `yaml:"every"`       // How often a checkpoint is signed.
	ShipTo     string        `yaml:"ship_to"`     // A folder that gets a copy of each checkpoint.
}

// Check fills in defaults and validates the section. Only a config with a database needs it.
func (c *Config) Check(at conf.Place, needed bool) {
	if c.SigningKey != "" {
		c.SigningKey.Check(at.At("signing_key"))
	} else if needed {
		at.At("signing_key").Errorf(`a cell needs a key to sign its audit trail; add audit: {signing_key: "${AUDIT_KEY}"}`)
	}
	c.Every = cmp.Or(c.Every, time.Minute)
	conf.Between(at.At("every"), c.Every, 100*time.Millisecond, 24*time.Hour)
	if c.ShipTo != "" {
		c.ShipTo = at.Path(c.ShipTo)
	}
}

func (c *Config) private() ed25519.PrivateKey {
	seed, _ := hkdf.Key(sha256.New, []byte(c.SigningKey), nil, "tollgate audit", ed25519.SeedSize) // It fails only for other lengths.
	return ed25519.NewKeyFromSeed(seed)
}

// Trusted returns the keys whose checkpoints are good, the signing key's first.
func (c *Config) Trusted() []PublicKey {
	if c.SigningKey == "" {
		return c.PublicKeys
	}
	return append([]PublicKey{PublicKey(c.private().Public().(ed25519.PublicKey))}, c.PublicKeys...)
}

// A PublicKey is an Ed25519 key, written in base64.
type PublicKey [ed25519.PublicKeySize]byte

func (k PublicKey) String() string { return base64.StdEncoding.EncodeToString(k[:]) }

// MarshalText implements encoding.TextMarshaler.
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a key.
func (k *PublicKey) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(k) {
		return errors.New("write a public key as tollgate audit public-key prints it")
	}
	*k = PublicKey(raw)
	return nil
}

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

// ship adds a checkpoint to its cell's file for the day.
func ship(folder string, checkpoint *Checkpoint, line []byte) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	name := checkpoint.Cell + "-" + clock.Zone{}.Day(checkpoint.At) + ".jsonl"
	file, err := os.OpenFile(filepath.Join(folder, name), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	last := []byte{'\n'}
	if size, err := file.Seek(0, io.SeekEnd); err == nil && size > 0 {
		_, _ = file.ReadAt(last, size-1) // If that fails, so will the write.
	}
	if last[0] != '\n' { // A crash or a full disk has cut the one before short.
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Sync(), file.Close())
}

// readShipped calls found with each line of a file, or of the .jsonl files under a folder, and where it is.
// It passes over a line that was cut short, which hides no more than a line that is not there.
func readShipped(root string, found func(where string, line []byte)) (count int, err error) {
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return 0, err
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path != root && filepath.Ext(path) != ".jsonl" {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
		for n := 1; lines.Scan(); n++ {
			if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && !cutShort(line) {
				count++
				found(fmt.Sprintf("%s:%d", path, n), line)
			}
		}
		return lines.Err()
	})
	return count, err
}

func cutShort(line []byte) bool {
	return errors.Is(jsontext.NewDecoder(bytes.NewBuffer(line)).SkipValue(), io.ErrUnexpectedEOF)
}
