package admin

import (
	"slices"

	"tollgate/internal/conf"
	"tollgate/internal/problem"
)

// Config is the admin section.
type Config struct {
	Listen    string       `yaml:"listen" conf:"restart"` // The gateway's admin listener. Health and metrics need no token, so keep it private.
	TLS       conf.KeyPair `yaml:"tls" conf:"restart"`    // For every admin listener.
	Operators []Operator   `yaml:"operators"`             // Who may use the admin API. See docs/command-line.md#the-operator-api.
}

// An Operator is a person or a script that may use the admin API.
type Operator struct {
	Name      string      `yaml:"name" conf:"name"` // Journalled with each action. Required.
	Role      Role        `yaml:"role"`             // What the operator may do. Required.
	Token     conf.Secret `yaml:"token"`            // Sent as `Authorization: Bearer`. Required.
	MayReveal bool        `yaml:"may_reveal"`       // Allows reading personal data, which no role does.
}

// A Role says what an operator may do.
type Role string

// The roles. Each may also do what a viewer may, and an admin may do everything.
const (
	RoleViewer   Role = "viewer"   // Looks.
	RoleOperator Role = "operator" // Keeps things running.
	RoleFinance  Role = "finance"  // Moves and blocks money.
	RoleAdmin    Role = "admin"
)

var roles = []Role{RoleViewer, RoleOperator, RoleFinance, RoleAdmin}

// Covers reports whether the role may do all that another may.
func (r Role) Covers(other Role) bool { return r == other || r == RoleAdmin || other == RoleViewer }

// Reveal stands in for a role where a call needs may_reveal.
const Reveal Role = "may_reveal"

func (o *Operator) check(needed Role) *problem.Problem {
	switch {
	case needed == Reveal && !o.MayReveal:
		return problem.Forbidden.New("this needs may_reveal, which no role gives, and %s lacks it", o.Name)
	case needed != Reveal && !o.Role.Covers(needed):
		return problem.Forbidden.New("this needs the role %s, and %s has the role %s", needed, o.Name, o.Role)
	default:
		return nil
	}
}

// Defaults returns the default settings.
func Defaults() Config { return Config{Listen: "127.0.0.1:9090"} }

// Check validates the section.
func (c *Config) Check(at conf.Place) {
	at.At("listen").Address(c.Listen)
	c.TLS.Check(at.At("tls"))
	names, tokens := map[string]bool{}, map[conf.Secret]bool{}
	for i, operator := range c.Operators {
		at := at.At("operators", i)
		at.At("name").Name(operator.Name, names)
		at.At("role").Require(slices.Contains(roles, operator.Role), "use one of %v", roles)
		operator.Token.Check(at.At("token"))
		at.At("token").Require(!tokens[operator.Token], "another operator has this token; give each its own")
		tokens[operator.Token] = operator.Token != ""
	}
}
