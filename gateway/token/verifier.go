// Package token turns a JWT into a user and scopes.
//
// Each key is bound to one algorithm. A verified token is cached until it expires or its key is withdrawn.
// No error quotes any part of a token.
package token

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

var (
	errMalformed = errors.New("the token is not a well-formed JWT")
	errNoKey     = errors.New("no key has the token's kid and alg")
	errSignature = errors.New("the token's signature is wrong")
	errExpired   = errors.New("the token has expired")

	errAudienceNamed = errors.New("the token names an audience, and this gateway's tokens.audience is not set")
)

// Claims is what a verified token says. It is shared, and must not be changed.
type Claims struct {
	User    []byte
	Scopes  []string
	Device  string // If set, the token is good from this device only.
	Session []byte // As link.Request has it.

	key     *key
	expires int64
	text    [56]byte // User and Session are here if they fit, which spares each request two cache misses.
}

// Merchants returns those whose users the token's key may name.
func (c *Claims) Merchants() []string { return c.key.merchants }

// A Verifier checks tokens under one config.
type Verifier struct {
	keys  []*key
	sets  []*keySet
	cache *cache
}

// New returns the verifier of a checked config, having fetched any key set that is new. It takes over the cache
// and the unchanged keys of previous, which may be nil, and retires the rest. If it fails, previous is untouched.
func New(config *Config, previous *Verifier, log *slog.Logger) (*Verifier, error) {
	if previous == nil {
		previous = &Verifier{cache: newCache(config.CacheSize)}
	}
	v := &Verifier{cache: previous.cache}
	for i := range config.Keys {
		c := &config.Keys[i]
		if c.JWKSURL == "" {
			v.keys = append(v.keys, newKey(config, c, c.ID, c.Alg, c.material))
			continue
		}
		set := newKeySet(config, c, log)
		if same := slices.IndexFunc(previous.sets, set.sameAs); same >= 0 {
			set = previous.sets[same]
		} else if err := set.fetch(); err != nil {
			return nil, err
		}
		v.sets = append(v.sets, set)
	}

	v.keys = succeed(previous.keys, v.keys)
	for _, set := range previous.sets {
		if !slices.Contains(v.sets, set) {
			set.close()
		}
	}
	for _, set := range v.sets {
		set.started.Do(func() { go set.keepFresh() })
	}
	return v, nil
}

// Close stops refreshing key sets.
func (v *Verifier) Close() {
	for _, set := range v.sets {
		set.close()
	}
}

// Verify returns a token's claims, or an error that is safe to show.
func (v *Verifier) Verify(text []byte, now time.Time) (*Claims, error) {
	digest := sha256.Sum256(text)
	if claims := v.cache.get(&digest); claims != nil && now.Unix() < claims.expires && !claims.key.retired.Load() {
		return claims, nil
	}
	claims, err := v.verify(string(text), now)
	if err == nil {
		v.cache.put(&digest, claims, now)
	}
	return claims, err
}

func (v *Verifier) verify(text string, now time.Time) (*Claims, error) {
	var header struct {
		ID       string   `json:"kid"`
		Alg      string   `json:"alg"`
		Critical []string `json:"crit"` // Extensions that must be understood. None is.
	}
	encoded, _, _ := strings.Cut(text, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(decoded, &header) != nil || header.Critical != nil {
		return nil, errMalformed
	}
	id, alg := header.ID, header.Alg

	claims, err := v.tryKeys(text, id, alg, now)
	named := func(k *key) bool { return k.id == id && k.alg == alg }
	if err != nil && len(v.sets) > 0 && id != "" && !slices.ContainsFunc(v.allKeys(), named) { // The issuer may have just added it.
		var fetches sync.WaitGroup
		for _, set := range v.sets {
			fetches.Go(set.fetchUnlessRecent)
		}
		fetches.Wait()
		return v.tryKeys(text, id, alg, now)
	}
	return claims, err
}

func (v *Verifier) allKeys() []*key {
	keys := slices.Clip(v.keys)
	for _, set := range v.sets {
		keys = append(keys, *set.keys.Load()...)
	}
	return keys
}

// tryKeys tries each key that fits. There are several only when keys or tokens have no kid.
func (v *Verifier) tryKeys(text, id, alg string, now time.Time) (*Claims, error) {
	refusal := errNoKey
	for _, k := range v.allKeys() {
		if !k.fits(id, alg) {
			continue
		}
		claims, err := k.verify(text, now)
		if err == nil {
			return claims, nil
		}
		if errors.Is(refusal, errNoKey) || !errors.Is(err, errSignature) {
			refusal = err
		}
	}
	return nil, refusal
}

// Cached returns how many tokens the cache holds.
func (v *Verifier) Cached() int { return v.cache.len() }
