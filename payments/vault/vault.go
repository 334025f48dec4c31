// Package vault encrypts personal data with AES-256-GCM.
//
// Each partition has a data key, which is stored with its books, wrapped by a master key from the config. So the key
// moves with the partition, and a new master key only rewraps 257 small rows: no data, and so no hash, changes.
package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"tollgate/internal/conf"
)

// Config is the encryption section.
type Config struct {
	MasterKeys []conf.Secret `yaml:"master_keys"` // The first wraps the data keys, and any may unwrap them. A cell needs one.
}

// Check validates the section. Only a config with a database needs it.
func (c *Config) Check(at conf.Place, needed bool) {
	at.At("master_keys").Require(!needed || len(c.MasterKeys) > 0,
		`a cell needs a key for personal data; add encryption: {master_keys: ["${MASTER_KEY}"]}, and keep a copy apart from the backups`)
	for i, key := range c.MasterKeys {
		key.Check(at.At("master_keys", i))
	}
}

// A Purpose is what some data is. Data opens only as what it was sealed as.
type Purpose string

// The purposes.
const (
	Payer        Purpose = "payer"
	PaymentToken Purpose = "payment token"
	Origin       Purpose = "origin"
	Message      Purpose = "channel message"
	dataKey      Purpose = "data key"
)

// A Key seals data, and makes fingerprints of it.
type Key struct {
	aead   cipher.AEAD
	pepper []byte
}

func newKey(secret []byte) *Key {
	// None of these can fail with these lengths.
	derived, _ := hkdf.Key(sha256.New, secret, nil, "tollgate vault", 64)
	block, _ := aes.NewCipher(derived[:32])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return &Key{aead, derived[32:]}
}

// Seal encrypts. Nothing stays nothing.
func (k *Key) Seal(purpose Purpose, plain []byte) []byte {
	if len(plain) == 0 {
		return nil
	}
	return k.aead.Seal(nil, nil, plain, []byte(purpose))
}

// Open decrypts.
func (k *Key) Open(purpose Purpose, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	plain, err := k.aead.Open(nil, nil, sealed, []byte(purpose))
	if err != nil {
		return nil, fmt.Errorf("a sealed %s has been changed, or is under another key", purpose)
	}
	return plain, nil
}

// PlainSize returns how long sealed data is once opened.
func PlainSize(sealed []byte) int {
	const nonceAndTag = 28
	return max(0, len(sealed)-nonceAndTag)
}

// SealText is Seal for a column of text.
func (k *Key) SealText(purpose Purpose, plain string) string {
	return base64.RawStdEncoding.EncodeToString(k.Seal(purpose, []byte(plain)))
}

// OpenText is Open for what SealText made.
func (k *Key) OpenText(purpose Purpose, text string) (string, error) {
	sealed, err := base64.RawStdEncoding.DecodeString(text)
	plain, failure := k.Open(purpose, sealed)
	return string(plain), errors.Join(err, failure)
}

// Prints returns short fingerprints of texts, which nobody without the key can match to a guess.
func (k *Key) Prints(texts [3]string) (prints [3]uint32) {
	mac := hmac.New(sha256.New, k.pepper)
	var sum [sha256.Size]byte
	for i, text := range texts {
		mac.Reset()
		mac.Write([]byte(text))
		prints[i] = binary.BigEndian.Uint32(mac.Sum(sum[:0]))
	}
	return prints
}

// Digest is one fingerprint that is long enough never to be another text's.
func (k *Key) Digest(text string) string {
	mac := hmac.New(sha256.New, k.pepper)
	mac.Write([]byte("digest\n" + text)) // No text of Prints has a line break.
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// A Wrapped is a data key as it is stored.
type Wrapped struct {
	Master string `json:"master"` // The id of the master key.
	Sealed []byte `json:"sealed"`
}

func master(secret conf.Secret) (key *Key, id string) {
	key = newKey([]byte(secret))
	sum := sha256.Sum256(key.pepper)
	return key, hex.EncodeToString(sum[:4])
}

// IDs returns the master keys' ids, which say nothing of them.
func (c *Config) IDs() (ids []string) {
	for _, secret := range c.MasterKeys {
		_, id := master(secret)
		ids = append(ids, id)
	}
	return ids
}

// NewDataKey returns a new data key under the first master key.
func (c *Config) NewDataKey() Wrapped {
	secret := make([]byte, 32)
	rand.Read(secret)
	return c.wrap(secret)
}

func (c *Config) wrap(secret []byte) Wrapped {
	key, id := master(c.MasterKeys[0])
	return Wrapped{id, key.Seal(dataKey, secret)}
}

// ErrNoMaster means that the config lacks the master key that a data key is under.
var ErrNoMaster = errors.New("encryption.master_keys lacks a key that these books are encrypted under; put it back")

func (c *Config) secretOf(w Wrapped) ([]byte, error) {
	i := slices.Index(c.IDs(), w.Master)
	if i < 0 {
		return nil, ErrNoMaster
	}
	key, _ := master(c.MasterKeys[i])
	return key.aead.Open(nil, nil, w.Sealed, []byte(dataKey))
}

// Unwrap returns a data key, ready for use.
func (c *Config) Unwrap(w Wrapped) (*Key, error) {
	secret, err := c.secretOf(w)
	if err != nil {
		return nil, err
	}
	return newKey(secret), nil
}

// Rewrap returns the same data key under the first master key.
func (c *Config) Rewrap(w Wrapped) (Wrapped, error) {
	secret, err := c.secretOf(w)
	if err != nil {
		return w, err
	}
	return c.wrap(secret), nil
}
