package audit

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"time"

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
