package token

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/internal/conf"
	"tollgate/internal/outbound"
)

// Config is the tokens section.
type Config struct {
	Keys        []KeyConfig   `yaml:"keys"`                      // Each is one key, or a published set of them.
	Issuer      string        `yaml:"issuer"`                    // If set, the `iss` claim must equal it. A key with `jwks_url` needs this or its own.
	Audience    string        `yaml:"audience"`                  // The `aud` claim must hold it; without it, a token that has `aud` is refused. A key with `jwks_url` needs this or its own.
	UserClaim   string        `yaml:"user_claim"`                // The claim that names the user, as a string or an integer.
	DeviceClaim string        `yaml:"device_claim"`              // A token with this claim is good only with that `X-Device-Id`.
	Leeway      time.Duration `yaml:"leeway"`                    // Allowance for the issuer's clock, on `exp` and `nbf`.
	CacheSize   int           `yaml:"cache_size" conf:"restart"` // How many verified tokens are remembered.
}

// KeyConfig is one key, or a published set of them.
type KeyConfig struct {
	ID            string      `yaml:"kid" conf:"name"`                                                         // The `kid` of its tokens. By default any.
	Alg           string      `yaml:"alg" jsonschema:"enum=HS256,enum=RS256,enum=PS256,enum=ES256,enum=EdDSA"` // A single key needs it.
	Secret        conf.Secret `yaml:"secret"`                                                                  // For `HS256`.
	PublicKeyFile string      `yaml:"public_key_file"`                                                         // PEM, for the other algorithms.
	// A published set, in place of one key. It must answer when first loaded; later the last good keys are kept.
	// An unknown `kid` fetches it again, at most every 10 s. It is never logged, since its query may hold a key.
	JWKSURL   conf.Secret   `yaml:"jwks_url"`
	Refresh   time.Duration `yaml:"refresh"`   // How often the set is fetched.
	Issuer    string        `yaml:"issuer"`    // In place of the section's.
	Audience  string        `yaml:"audience"`  // In place of the section's.
	Merchants []string      `yaml:"merchants"` // Those whose users it may name. By default the only one; with several, list them.

	conf.Trust `yaml:",inline"`

	material any // The secret's bytes or the public key; set by Check.
}

// Defaults returns the default settings.
func Defaults() Config { return Config{UserClaim: "sub", DeviceClaim: "device_id", CacheSize: 250_000} }

const minRSABits = 2048

var algorithms = []string{"HS256", "RS256", "PS256", "ES256", "EdDSA"}

// Check fills in defaults, reads the keys and validates the section against the merchants' ids.
func (c *Config) Check(at conf.Place, merchants []string) {
	at.At("user_claim").Require(c.UserClaim != "", "name a claim, like sub")
	conf.Between(at.At("leeway"), c.Leeway, 0, 5*time.Minute)
	conf.Between(at.At("cache_size"), c.CacheSize, shardCount, 10_000_000)
	for i := range c.Keys {
		key, at := &c.Keys[i], at.At("keys", i)
		if key.Issuer == "" {
			key.Issuer = c.Issuer
		}
		if key.Audience == "" {
			key.Audience = c.Audience
		}
		key.checkMerchants(at.At("merchants"), merchants)
		first := slices.IndexFunc(c.Keys, func(other KeyConfig) bool { return other.ID == key.ID })
		at.At("kid").Require(key.ID == "" || first == i, "%q is used twice; give each key its own", key.ID)
		if key.JWKSURL != "" {
			key.checkSet(at)
		} else {
			key.checkSingle(at)
		}
	}
}

func (k *KeyConfig) checkMerchants(at conf.Place, merchants []string) {
	if len(k.Merchants) == 0 {
		at.Require(len(merchants) <= 1, "there are several merchants, so list those that this key may speak for")
		k.Merchants = merchants
	}
	for i, merchant := range k.Merchants {
		at.At(i).Require(slices.Contains(merchants, merchant), "there is no merchant %q", merchant)
	}
}

func (k *KeyConfig) checkSet(at conf.Place) {
	outbound.CheckURL(at.At("jwks_url"), string(k.JWKSURL))
	at.Require(k.Secret == "" && k.PublicKeyFile == "" && k.ID == "", "jwks_url brings its own keys; remove kid, secret and public_key_file")
	at.At("alg").Require(k.Alg == "" || slices.Contains(algorithms[1:], k.Alg), "use one of %v, or leave it to the set", algorithms[1:])
	// A provider signs tokens for all its applications, often all its customers', with the same keys.
	at.Require(k.Issuer != "" && k.Audience != "", "set issuer and audience, or tokens made for other applications would pass")
	if k.Refresh == 0 {
		k.Refresh = 5 * time.Minute
	}
	conf.Between(at.At("refresh"), k.Refresh, time.Second, 24*time.Hour)
	k.Check(at)
}

func (k *KeyConfig) checkSingle(at conf.Place) {
	switch {
	case !slices.Contains(algorithms, k.Alg):
		at.At("alg").Errorf("use one of %v", algorithms)
	case k.Alg == "HS256":
		at.At("public_key_file").Require(k.PublicKeyFile == "", "HS256 takes a secret; for a public key, name its own alg")
		block, _ := pem.Decode(bytes.TrimSpace([]byte(k.Secret)))
		at.At("secret").Require(block == nil, "this is a PEM key, not a secret; use public_key_file with the key's own alg")
		k.Secret.Check(at.At("secret"))
		k.material = []byte(k.Secret)
	case k.Secret != "" || k.PublicKeyFile == "":
		at.Errorf("%s takes a public_key_file, and no secret", k.Alg)
	default:
		at = at.At("public_key_file")
		if text := at.ReadFile(k.PublicKeyFile); text != nil {
			var err error
			k.material, err = parsePublicKey(k.Alg, bytes.TrimPrefix(text, []byte("\ufeff")))
			at.Require(err == nil, "%s is not a PEM public key for %s: %v", k.PublicKeyFile, k.Alg, err)
		}
	}
}

func parsePublicKey(alg string, text []byte) (public any, err error) {
	if bytes.Contains(text, []byte("PRIVATE KEY-----")) {
		return nil, errors.New("it holds a private key; make the public one with: openssl pkey -pubout")
	}
	if bytes.Count(text, []byte("PUBLIC KEY-----")) > 2 {
		return nil, errors.New("it holds several keys; give each a file and an item of its own")
	}
	switch alg {
	case "ES256":
		public, err = jwt.ParseECPublicKeyFromPEM(text)
	case "EdDSA":
		public, err = jwt.ParseEdPublicKeyFromPEM(text)
	default:
		public, err = jwt.ParseRSAPublicKeyFromPEM(text)
	}
	if err == nil {
		_, err = algorithmsFor(public)
	}
	return public, err
}

// algorithmsFor returns the algorithms that a public key can be bound to, the usual one first.
func algorithmsFor(public any) ([]string, error) {
	switch key := public.(type) {
	case *rsa.PublicKey:
		if key.N.BitLen() < minRSABits {
			return nil, fmt.Errorf("it has %d bits and needs at least %d", key.N.BitLen(), minRSABits)
		}
		return []string{"RS256", "PS256"}, nil
	case *ecdsa.PublicKey:
		if key.Curve != elliptic.P256() {
			return nil, errors.New("its curve is not P-256")
		}
		return []string{"ES256"}, nil
	case ed25519.PublicKey:
		return []string{"EdDSA"}, nil
	default:
		return nil, errors.New("it is not an RSA, P-256 or Ed25519 public key")
	}
}
