package notify

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"tollgate/internal/conf"
	"tollgate/internal/outbound"
	"tollgate/payments"
)

// EndpointConfig is one of a merchant's webhook endpoints. They come from the config only, never from a request.
type EndpointConfig struct {
	Name string      `yaml:"name" conf:"name"` // Its queue goes by this, so the URL can change. Required.
	URL  conf.Secret `yaml:"url"`              // It is never logged, since such URLs often hold a token. Required.
	// Each signs every delivery, so that one can replace another.
	// Each is `whsec_` and base64: `echo "whsec_$(openssl rand -base64 32)"`. Required.
	Secrets     []conf.Secret `yaml:"secrets"`
	Events      []string      `yaml:"events"`      // Types, or prefixes like `payment.*`. By default all.
	Timeout     time.Duration `yaml:"timeout"`     // For each delivery.
	Concurrency int           `yaml:"concurrency"` // Deliveries under way at once, from each instance.

	conf.Trust `yaml:",inline"`

	keys [][]byte // Set by CheckEndpoints.
}

// CheckEndpoints fills in defaults and validates one merchant's endpoints.
func CheckEndpoints(at conf.Place, endpoints []EndpointConfig) {
	names := map[string]bool{}
	for i := range endpoints {
		e, at := &endpoints[i], at.At(i)
		at.At("name").Name(e.Name, names)
		outbound.CheckURL(at.At("url"), string(e.URL))
		at.At("secrets").Require(len(e.Secrets) > 0, `list at least one; make it with: echo "whsec_$(openssl rand -base64 32)"`)
		for j, secret := range e.Secrets {
			encoded, prefixed := strings.CutPrefix(string(secret), "whsec_")
			key, err := base64.StdEncoding.DecodeString(encoded)
			if !prefixed || err != nil {
				at.At("secrets", j).Errorf(`write whsec_ and then base64; make it with: echo "whsec_$(openssl rand -base64 32)"`)
			} else {
				conf.Secret(encoded).Check(at.At("secrets", j))
			}
			e.keys = append(e.keys, key)
		}
		for j, pattern := range e.Events {
			matches := slices.ContainsFunc(payments.EventTypes, payments.Subscription{Events: []string{pattern}}.Wants)
			at.At("events", j).Require(matches, "use a prefix like payment.*, or one of %v", payments.EventTypes)
		}
		e.Timeout, e.Concurrency = cmp.Or(e.Timeout, 10*time.Second), cmp.Or(e.Concurrency, 128)
		conf.Between(at.At("timeout"), e.Timeout, 10*time.Millisecond, time.Minute)
		conf.Between(at.At("concurrency"), e.Concurrency, 1, 4096)
		e.Check(at)
	}
}
