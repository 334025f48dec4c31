package risk

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
)

// A Rule adds to the score of each movement of which its expression is true.
type Rule struct {
	Name    string `yaml:"name" conf:"name"` // Recorded with each decision. Required.
	When    string `yaml:"when"`             // An expression over the features. Required.
	Score   int    `yaml:"score"`            // From 1 to 100. Required.
	Observe bool   `yaml:"observe"`          // It is recorded and counted, and adds nothing.

	program *vm.Program
	hits    *metrics.Counter
}

// A situation is all that features are worked out from.
type situation struct {
	*Movement
	history *History
	now     clock.Time
	zone    clock.Zone
}

func (s *situation) wallClock() time.Time { return s.now.Std().In(s.zone.Location()) }

// A feature is a name that rules can read.
type feature struct {
	name string
	of   func(*situation) any
}

var features = []feature{
	{"kind", func(s *situation) any { return s.Kind }},
	{"merchant", func(s *situation) any { return s.Merchant }},
	{"user", func(s *situation) any { return s.User }},
	{"amount", func(s *situation) any { return int(s.Amount) }},
	{"currency", func(s *situation) any { return s.Currency }},
	{"method", func(s *situation) any { return s.Method }},
	{"to_user", func(s *situation) any { return s.ToUser }},
	{"metadata", func(s *situation) any { return s.Metadata }},
	{"payer_email", func(s *situation) any { return s.Email }},
	{"payer_phone", func(s *situation) any { return s.Phone }},
	{"ip", func(s *situation) any { return s.IP }},
	{"device", func(s *situation) any { return s.Device }},
	{"hour", func(s *situation) any { return s.wallClock().Hour() }},
	{"weekday", func(s *situation) any { return s.wallClock().Weekday().String()[:3] }},
	{"earlier", func(s *situation) any { return int(s.history.total(s.Currency).count) }},
	{"mean", func(s *situation) any { return int(s.history.total(s.Currency).mean()) }},
	{"new_device", func(s *situation) any {
		return len(s.history.devices) > 0 && !slices.Contains(s.history.devices, s.Prints.Device)
	}},
	{"token_new_ip", func(s *situation) any { return s.history.firstUse(s.Prints).IP != s.Prints.IP }},
	{"token_new_device", func(s *situation) any { return s.history.firstUse(s.Prints).Device != s.Prints.Device }},
}

// A reading goes through a rule's tree. It gathers the features that the rule reads, and turns each call
// for a window into one more, so that a window is added up once however many rules ask for it.
type reading struct {
	config *Config
	used   []feature
	err    error
}

func (r *reading) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if i := slices.IndexFunc(features, func(f feature) bool { return f.name == n.Value }); i >= 0 {
			r.used = append(r.used, features[i])
		} else if n.Value == "$env" {
			r.err = errors.New("name each feature; $env is not available")
		}
	case *ast.CallNode:
		callee, first := n.Callee.String(), ""
		if len(n.Arguments) > 0 {
			if text, isText := n.Arguments[0].(*ast.StringNode); isText {
				first = text.Value
			}
		}
		if callee == "listed" && r.config.Lists[first] == nil {
			r.err = errors.New(`give listed the name of one of risk.lists, in quotes, and a value: listed("blocked_users", user)`)
		} else if callee == "count_in" || callee == "sum_in" {
			span, err := time.ParseDuration(first)
			if err != nil || len(n.Arguments) != 1 || span < time.Second || span > Memory {
				r.err = fmt.Errorf(`give %s one span of time in quotes, from "1s" to "%.0fh"`, callee, Memory.Hours())
			}
			window := windowFeature(callee, span)
			r.used = append(r.used, window)
			ast.Patch(node, &ast.IdentifierNode{Value: window.name})
		}
	}
}

// windowFeature counts the movement that is being judged too.
func windowFeature(function string, span time.Duration) feature {
	return feature{fmt.Sprintf("%s(%v)", function, span), func(s *situation) any {
		count, sum := s.history.since(s.now.Add(-span), s.Currency)
		if function == "count_in" {
			return int(count + 1)
		}
		return int(sum + s.Amount)
	}}
}

func (c *Config) compile(rule *Rule) (err error) {
	const mostNodes = 1000
	defer func() {
		if failure, ok := errors.AsType[*file.Error](err); ok { // Its own text takes several lines.
			err = fmt.Errorf("%s, at character %d%s", failure.Message, failure.Column+1, hint(failure.Message))
		}
	}()
	tree, err := parser.Parse(rule.When)
	if err != nil {
		return err
	}
	r := &reading{config: c}
	if ast.Walk(&tree.Node, r); r.err != nil {
		return r.err
	}
	types, blank := map[string]any{}, &situation{Movement: new(Movement), history: new(History)}
	for _, f := range r.used {
		if types[f.name] = f.of(blank); !slices.ContainsFunc(c.features, func(known feature) bool { return known.name == f.name }) {
			c.features = append(c.features, f)
		}
	}
	listed := func(args ...any) (any, error) { return c.Lists[args[0].(string)].has(args[1].(string)), nil }
	rule.program, err = expr.Compile(rule.When, expr.Env(types), expr.AsBool(), expr.WarnOnAny(), expr.MaxNodes(mostNodes), expr.Patch(r),
		expr.Function("listed", listed, new(func(string, string) bool)), expr.DisableBuiltin("now"))
	if conf.IsName(rule.Name) {
		rule.hits = metrics.GetOrCreateCounter(fmt.Sprintf(`tollgate_risk_rule_hits_total{rule=%q}`, rule.Name))
	}
	return err
}

func hint(message string) string {
	if !strings.HasPrefix(message, "unknown name") {
		return ""
	}
	names := []string{"count_in", "sum_in", "listed"}
	for _, f := range features {
		names = append(names, f.name)
	}
	return "; put text in quotes, or use one of: " + strings.Join(names, ", ")
}
