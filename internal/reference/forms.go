package main

import (
	"log/slog"
	"reflect"
	"time"

	"github.com/invopop/jsonschema"

	"tollgate/gateway"
	"tollgate/internal/admin"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/limiter"
	"tollgate/payments/audit"
	"tollgate/router"
)

// A form is how a type is written as text. Its pattern catches slips; only tollgate check has the last word.
type form struct {
	name, pattern string
	choices       []any
}

var forms = map[reflect.Type]form{
	reflect.TypeFor[time.Duration]():    {name: "duration", pattern: `^([\d.]+(ns|us|µs|ms|s|m|h))+$|^0$`},
	reflect.TypeFor[limiter.Rate]():     {name: "rate", pattern: `^\d+ ?/ ?[smh](,? +burst +\d+)?(,? +shared)?$`},
	reflect.TypeFor[money.Rate]():       {name: "percentage", pattern: `^[\d.]+ *%$`},
	reflect.TypeFor[router.Endpoint]():  {name: "endpoint", pattern: `^(https?|links?)://`},
	reflect.TypeFor[gateway.Network]():  {name: "network", pattern: `^[\da-fA-F.:]+(/\d+)?$`},
	reflect.TypeFor[clock.Window]():     {name: "window", pattern: `\d:\d\d.*\d:\d\d$`},
	reflect.TypeFor[clock.Zone]():       {name: "zone"},
	reflect.TypeFor[conf.Secret]():      {name: "secret"},
	reflect.TypeFor[audit.PublicKey]():  {name: "key"},
	reflect.TypeFor[slog.Level]():       {choices: []any{"debug", "info", "warn", "error"}},
	reflect.TypeFor[gateway.Auth]():     {choices: []any{gateway.AuthSigned, gateway.AuthServer, gateway.AuthToken, gateway.AuthNone}},
	reflect.TypeFor[admin.Role]():       {choices: []any{admin.RoleViewer, admin.RoleOperator, admin.RoleFinance, admin.RoleAdmin}},
	reflect.TypeFor[limiter.Priority](): {choices: []any{limiter.Bulk.String(), limiter.Status.String(), limiter.Payment.String(), limiter.Critical.String()}},
}

// schemaOfForm returns nil for a type that is written as YAML's own values are.
func schemaOfForm(t reflect.Type) *jsonschema.Schema {
	f, isText := forms[t]
	if !isText {
		return nil
	}
	return &jsonschema.Schema{Type: "string", Pattern: f.pattern, Enum: f.choices}
}

var definitions = jsonschema.Definitions{
	"reference": {Type: "string", Pattern: `\$\{([A-Za-z_]\w*|file:[^}]+)\}`, Description: "${NAME} or ${file:PATH}"},
}

// widen lets a single value be written in the other ways that the loader takes.
func widen(s *jsonschema.Schema) {
	other := &jsonschema.Schema{Ref: "#/$defs/reference"}
	if s.Type == "string" && s.Pattern == "" && s.Enum == nil { // Any reference is text already, but an id of digits is not.
		other = &jsonschema.Schema{Type: "number"}
	}
	*s = jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: s.Type, Pattern: s.Pattern, Enum: s.Enum}, other}}
}
