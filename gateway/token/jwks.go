package token

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"

	"tollgate/internal/outbound"
)

const (
	fetchTimeout = 3 * time.Second
	// fetchGap is the least time between fetches that tokens cause, so that made-up kids cannot flood the issuer.
	fetchGap = 10 * time.Second
)

// A keySet is the keys published at a JWKS URL. While the URL fails, the last good keys stay in use.
type keySet struct {
	name    string // Its URL, fit to log.
	section *Config
	config  *KeyConfig
	client  *outbound.Client
	log     *slog.Logger
	keys    atomic.Pointer[[]*key]

	started sync.Once
	open    context.Context
	stop    context.CancelFunc

	fetching sync.Mutex
	askedAt  time.Time // When a token last caused a fetch.
}

func newKeySet(section *Config, config *KeyConfig, log *slog.Logger) *keySet {
	name, _, _ := strings.Cut(string(config.JWKSURL), "?")
	s := &keySet{name: name, section: section, config: config, log: log}
	s.open, s.stop = context.WithCancel(context.Background())
	s.keys.Store(new([]*key))
	s.client = outbound.New(&config.Trust)
	return s
}

func (s *keySet) sameAs(other *keySet) bool {
	describe := func(s *keySet) string {
		c := s.config
		return fmt.Sprintf("%q", []any{string(c.JWKSURL), c.Alg, c.Refresh, termsOf(s.section, c)})
	}
	return describe(s) == describe(other) && s.config.Roots.Equal(other.config.Roots)
}

func (s *keySet) keepFresh() {
	for {
		select {
		case <-s.open.Done():
			return
		case <-time.After(s.config.Refresh):
		}
		s.fetching.Lock()
		s.refresh()
		s.fetching.Unlock()
	}
}

func (s *keySet) fetchUnlessRecent() {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	if time.Since(s.askedAt) >= fetchGap {
		s.refresh()
		s.askedAt = time.Now()
	}
}

func (s *keySet) refresh() {
	if err := s.fetch(); err != nil && s.open.Err() == nil {
		s.log.Warn("cannot refresh the token keys", "error", err)
	}
}

func (s *keySet) fetch() error {
	published, err := s.download()
	if err != nil {
		return fmt.Errorf("fetch token keys from %s: %w", s.name, err)
	}
	var keys []*key
	for _, entry := range published.Keys {
		// Sets often hold keys for encryption or other algorithms too. Secret keys fail to parse here.
		parsed, err := jwkset.NewJWKFromMarshal(entry, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err != nil || entry.USE == jwkset.UseEnc {
			continue
		}
		possible, err := algorithmsFor(parsed.Key())
		if err != nil {
			continue
		}
		alg := cmp.Or(string(entry.ALG), s.config.Alg, possible[0])
		if slices.Contains(possible, alg) && alg == cmp.Or(s.config.Alg, alg) {
			keys = append(keys, newKey(s.section, s.config, entry.KID, alg, parsed.Key()))
		}
	}
	if published.Keys != nil { // An empty list is the issuer's word too: it has withdrawn them all.
		keys = succeed(*s.keys.Load(), keys)
		s.keys.Store(&keys)
	}
	if len(keys) == 0 {
		return fmt.Errorf("%s holds no signing key for any of %v", s.name, algorithms[1:])
	}
	return nil
}

func (s *keySet) download() (published jwkset.JWKSMarshal, err error) {
	ctx, cancel := context.WithTimeout(s.open, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(s.config.JWKSURL), nil)
	if err != nil {
		return published, err
	}
	answer, err := s.client.Send(request)
	if err != nil {
		return published, err
	}
	if answer.Status != http.StatusOK {
		return published, fmt.Errorf("the answer was %d, not 200", answer.Status)
	}
	return published, json.Unmarshal(answer.Body, &published)
}

// close stops fetching, and withdraws the set's keys.
func (s *keySet) close() {
	s.stop()
	s.fetching.Lock()
	defer s.fetching.Unlock()
	succeed(*s.keys.Load(), nil)
}
