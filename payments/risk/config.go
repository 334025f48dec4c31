package risk

import (
	"cmp"
	"regexp"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/outbound"
)

// Config is the risk section.
type Config struct {
	Rules  []Rule           `yaml:"rules"`     // Each that is true adds its score. By default the six in docs/risk.md#rules.
	Lists  map[string]*List `yaml:"lists"`     // By name, for the rules' `listed()`.
	Zone   clock.Zone       `yaml:"time_zone"` // Of the rules' `hour` and `weekday`.
	StepUp StepUp           `yaml:"step_up"`   // Which tokens show recent stronger authentication.
	Scorer *ScorerConfig    `yaml:"scorer"`    // An outside service that scores each movement too.

	features []feature // Those that some rule reads.
}

// StepUp says which tokens show recent stronger authentication, in the terms of RFC 9470.
type StepUp struct {
	ACRValues []string      `yaml:"acr_values"` // The token's `acr` must be one of these.
	MaxAge    time.Duration `yaml:"max_age"`    // Its `auth_time` must be this recent.
}

// ScorerConfig is an outside service that scores each movement too.
type ScorerConfig struct {
	URL     string        `yaml:"url"`     // Where each movement is posted. Required.
	Token   conf.Secret   `yaml:"token"`   // Sent as `Authorization: Bearer`. Required.
	Timeout time.Duration `yaml:"timeout"` // With no answer by then, the call gets 503.

	conf.Trust `yaml:",inline"`

	client *outbound.Client
}

const maxRules = 1000

// defaultRules ask for a step-up only when several signs meet, and none can be true of a user's first payment but the hour.
func defaultRules() []Rule {
	return []Rule{
		{Name: "ten-times-the-mean", When: `earlier >= 3 && sum_in("5m") >= 10 * mean`, Score: 35},
		{Name: "burst", When: `count_in("1m") > 20`, Score: 10},
		{Name: "new-device", When: `new_device`, Score: 25},
		{Name: "token-on-another-device", When: `token_new_device`, Score: 35},
		{Name: "token-from-another-address", When: `token_new_ip`, Score: 5},
		{Name: "small-hours", When: `hour < 5`, Score: 5},
	}
}

// Check fills in defaults, and compiles the rules.
func (c *Config) Check(at conf.Place) {
	if !at.At("rules").Written() {
		c.Rules = defaultRules()
	}
	names := map[string]bool{}
	for name, list := range c.Lists {
		at.At("lists", name).Name(name, names)
		list.check(at.At("lists", name))
	}
	at.At("rules").Require(len(c.Rules) <= maxRules, "there can be at most %d rules", maxRules)
	clear(names)
	for i := range c.Rules {
		rule, at := &c.Rules[i], at.At("rules", i)
		at.At("name").Name(rule.Name, names)
		conf.Between(at.At("score"), rule.Score, 1, MaxScore)
		if err := c.compile(rule); err != nil {
			at.At("when").Errorf("%v", err)
		}
	}

	if c.StepUp.MaxAge = cmp.Or(c.StepUp.MaxAge, 5*time.Minute); len(c.StepUp.ACRValues) == 0 {
		c.StepUp.ACRValues = []string{"mfa"}
	}
	conf.Between(at.At("step_up", "max_age"), c.StepUp.MaxAge, time.Second, 24*time.Hour)
	for i, acr := range c.StepUp.ACRValues {
		at.At("step_up", "acr_values", i).Require(acrPattern.MatchString(acr), "write each value as an item of its own, with no space or quote in it")
	}
	if s := c.Scorer; s != nil {
		at := at.At("scorer")
		outbound.CheckURL(at.At("url"), s.URL)
		s.Token.Check(at.At("token"))
		s.Timeout = cmp.Or(s.Timeout, 100*time.Millisecond)
		conf.Between(at.At("timeout"), s.Timeout, time.Millisecond, 10*time.Second)
		s.Check(at)
		s.client = outbound.New(&s.Trust)
	}
}

var acrPattern = regexp.MustCompile(`^[!#-\[\]-~]{1,255}$`)
