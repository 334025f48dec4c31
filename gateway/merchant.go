package gateway

import (
	"regexp"

	"tollgate/internal/conf"
	"tollgate/internal/sign"
	"tollgate/limiter"
)

// MerchantConfig is what the gateway knows of a merchant.
type MerchantConfig struct {
	ID   string      `yaml:"id" conf:"name"` // Never reuse or change it: the books go by it. Required.
	Tier string      `yaml:"tier"`           // One of `gateway.tiers`: its rate, in place of `gateway.limits.per_merchant`.
	Keys []KeyConfig `yaml:"keys"`           // What it signs requests with. Several may be live, so that one can replace another.
}

// KeyConfig is one of a merchant's signing keys. Several may be live, so that one can replace another.
type KeyConfig struct {
	ID     string      `yaml:"id" conf:"name"` // Sent as `X-Key-Id`. Required.
	Secret conf.Secret `yaml:"secret"`         // The key of the signature. Required.
	// What it may do. A cell's are `payments:write`, `payments:read`, `refunds:write`, `accounts:write`, `accounts:read`,
	// `holds:write` and `events:read`.
	Scopes []string `yaml:"scopes"`
	Server bool     `yaml:"server"` // It may name any of the merchant's users by `X-User`, or none. Never put one in an app.
	Shadow bool     `yaml:"shadow"` // Its requests must be marked, and go only to shadow cells.
}

// checkMerchants validates the list and returns the ids.
func checkMerchants(at conf.Place, merchants []MerchantConfig, tiers map[string]limiter.Rate) (ids []string) {
	merchantIDs, keyIDs, secrets := map[string]bool{}, map[string]bool{}, map[conf.Secret]bool{}
	for i, m := range merchants {
		at := at.At(i)
		at.At("id").Name(m.ID, merchantIDs)
		ids = append(ids, m.ID)
		at.At("tier").Require(m.Tier == "" || tiers[m.Tier].Limited(), "there is no tier %q in gateway.tiers", m.Tier)
		for j, key := range m.Keys {
			at := at.At("keys", j)
			at.At("id").Name(key.ID, keyIDs)
			key.Secret.Check(at.At("secret"))
			// The signature does not cover X-Key-Id, so a request could be passed off as the other key's.
			at.At("secret").Require(!secrets[key.Secret], "another key has this secret; give each its own")
			secrets[key.Secret] = key.Secret != ""
			checkScopes(at.At("scopes"), key.Scopes)
		}
	}
	return ids
}

var scopePattern = regexp.MustCompile(`^[!#-+\--\[\]-~]{1,128}$`)

func checkScopes(at conf.Place, scopes []string) {
	for i, scope := range scopes {
		at.At(i).Require(scopePattern.MatchString(scope), "write each scope as an item of its own, like [payments:read, payments:write]")
	}
}

type merchant struct {
	id     []byte
	name   string
	rate   limiter.Rate
	bucket limiter.Key
}

type signingKey struct {
	*sign.Key
	merchant *merchant
	scopes   []string
	server   bool
	shadow   bool
}

func (s *snapshot) addMerchant(config MerchantConfig) {
	m := &merchant{id: []byte(config.ID), name: config.ID, rate: s.Limits.PerMerchant}
	m.bucket = limiter.Key(0).With(m.id)
	if config.Tier != "" {
		m.rate = s.Tiers[config.Tier]
	}
	s.merchants[config.ID] = m
	for _, key := range config.Keys {
		s.keys[key.ID] = &signingKey{sign.NewKey(string(key.Secret)), m, key.Scopes, key.Server, key.Shadow}
	}
}
