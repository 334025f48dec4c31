package payments

import (
	"strings"
	"time"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/outbound"
	"tollgate/payments/risk"
	"tollgate/payments/vault"
)

// Settings is every part of the config that the core reads.
type Settings struct {
	*Config
	Channels      *channels.Pool
	Risk          *risk.Config
	Vault         *vault.Config
	Subscriptions map[string][]Subscription // For every merchant, even one with none.
}

// Config is the payments section.
type Config struct {
	PublicURL  string        `yaml:"public_url"`  // Where channels reach the gateway. Without it, they are only polled.
	Expiry     time.Duration `yaml:"expiry"`      // Of a payment that gives no `expires_in`; at most 7 days.
	HoldExpiry time.Duration `yaml:"hold_expiry"` // Of a hold that gives no `expires_in`; at most 30 days.
	Retention  Retention     `yaml:"retention"`   // How long working records are kept. The journal is kept for ever.

	Confirmation Confirmation `yaml:"confirmation"` // The wait for a channel's second word, from its first. See docs/reconciliation.md#confirmation.
	Settlement   Settlement   `yaml:"settlement"`   // See docs/reconciliation.md#settlement.
}

// Retention is how long working records are kept. The journal and its objects are kept for ever.
type Retention struct {
	Deliveries time.Duration `yaml:"deliveries"` // Finished and dead webhooks, whose events can still be resent. At least `168h`.
	Exchanges  time.Duration `yaml:"exchanges"`  // Messages with channels. Unmatched ones are kept for ever.
}

const (
	day           = 24 * time.Hour
	maxExpiry     = 7 * day
	maxHoldExpiry = 30 * day
)

// Defaults returns the default settings.
func Defaults() Config {
	return Config{
		Expiry: 30 * time.Minute, HoldExpiry: 30 * time.Minute, Retention: Retention{30 * day, 180 * day},
		Confirmation: Confirmation{Wait: time.Minute, CaseAfter: 5 * time.Minute, Window: 30 * time.Minute},
	}
}

// Check validates the section.
func (c *Config) Check(at conf.Place) {
	if c.PublicURL = strings.TrimSuffix(c.PublicURL, "/"); c.PublicURL != "" {
		outbound.CheckURL(at.At("public_url"), c.PublicURL)
	}
	c.Confirmation.check(at.At("confirmation"))
	conf.Between(at.At("expiry"), c.Expiry, time.Second, maxExpiry)
	conf.Between(at.At("hold_expiry"), c.HoldExpiry, time.Second, maxHoldExpiry)
	conf.Between(at.At("retention", "deliveries"), c.Retention.Deliveries, 7*day, 36500*day) // Retries alone take three.
	conf.Between(at.At("retention", "exchanges"), c.Retention.Exchanges, time.Hour, 36500*day)
}

// CallbackURL returns where a channel is to send its notices, or "" if it can only be polled.
func (c *Config) CallbackURL(channel string) string {
	if c.PublicURL == "" {
		return ""
	}
	return c.PublicURL + "/v1/callbacks/" + channel
}

// A Subscription is a webhook endpoint's interest in its merchant's events.
type Subscription struct {
	Endpoint string
	Events   []string // Types, or prefixes like "payment.*". All, if empty.
}

// Wants reports whether events of a type go to the endpoint.
func (s Subscription) Wants(eventType string) bool {
	for _, pattern := range s.Events {
		if prefix, wild := strings.CutSuffix(pattern, "*"); pattern == eventType || wild && strings.HasPrefix(eventType, prefix) {
			return true
		}
	}
	return len(s.Events) == 0
}

// EventTypes lists every type of event.
var EventTypes = []string{
	"payment.requires_action", "payment.succeeded", "payment.failed", "payment.closed", "payment.surplus",
	"refund.processing", "refund.succeeded", "refund.failed",
	"hold.held", "hold.confirmed", "hold.cancelled",
	"transfer.sent", "transfer.received", "transfer.failed",
	"adjustment.posted", "settlement.created",
}
