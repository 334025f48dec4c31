package stripe

import (
	"cmp"
	"slices"
	"strings"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/internal/outbound"
)

// Config is a channel's stripe section.
type Config struct {
	URL           string      `yaml:"url"`            // Stripe's API.
	APIKey        conf.Secret `yaml:"api_key"`        // A secret or restricted key: `sk_…` or `rk_…`. Required.
	WebhookSecret conf.Secret `yaml:"webhook_secret"` // That of the webhook endpoint: `whsec_…`. Required.

	conf.Trust `yaml:",inline"`
}

// Check fills in defaults, its channel's units too, and validates the section.
func (c *Config) Check(at conf.Place, channel *channels.Config) {
	c.URL = strings.TrimSuffix(strings.TrimSuffix(cmp.Or(c.URL, "https://api.stripe.com"), "/"), "/v1")
	outbound.CheckURL(at.At("url"), c.URL)
	c.APIKey.Check(at.At("api_key"))
	at.At("api_key").Require(!strings.HasPrefix(string(c.APIKey), "pk_"), "this is the publishable key; use a secret or restricted one, sk_… or rk_…")
	c.WebhookSecret.Check(at.At("webhook_secret"))
	c.Trust.Check(at)

	for _, currency := range channel.Currencies {
		unit, taken := unitOf(currency)
		at.Require(taken, "Stripe does not take %s; remove it from the channel's currencies", currency)
		if own, listed := channel.Units[currency]; listed { // With other decimals, Stripe would charge another amount than the books show.
			at.Require(own.Decimals == unit.Decimals && cmp.Or(own.Step, 1)%unit.Step == 0,
				"Stripe counts %s as {decimals: %d, step: %d}; in the channel's units give it that or a multiple of the step, or leave it out", currency, unit.Decimals, unit.Step)
			continue
		}
		if channel.Units == nil {
			channel.Units = channels.Units{}
		}
		channel.Units[currency] = unit
	}
}

var (
	zeroDecimal  = strings.Fields("BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF")
	threeDecimal = strings.Fields("BHD JOD KWD OMR TND")
)

// unitOf says how Stripe counts a currency, which is not always as ISO 4217 does.
func unitOf(currency string) (unit channels.Unit, taken bool) {
	switch {
	case slices.Contains(zeroDecimal, currency):
		return channels.Unit{Decimals: 0, Step: 1}, true
	case slices.Contains(threeDecimal, currency):
		return channels.Unit{Decimals: 3, Step: 10}, true
	case currency == "ISK" || currency == "UGX": // They have lost their decimals, but the API still wants two zeros.
		return channels.Unit{Decimals: 2, Step: 100}, true
	default:
		return channels.Unit{Decimals: 2, Step: 1}, money.Decimals(currency) <= 2
	}
}
