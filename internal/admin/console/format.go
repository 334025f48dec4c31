package console

import (
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"tollgate/internal/admin"
	"tollgate/internal/chart"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/money"
)

var formats = template.FuncMap{
	"money": money.Text,
	"made":  id.Time,
	"linked": func(text string) bool {
		return strings.HasPrefix(text, string(id.Payment)) || strings.HasPrefix(text, string(id.Case))
	},
	"worth":   admin.Worth,
	"figure":  chart.Figure,
	"short":   chart.Short,
	"percent": func(share float64) string { return chart.Short(math.Round(1000*share)/10) + "%" },
	"when":    func(t clock.Time) string { return t.Std().Format(time.DateTime) },
	"instant": func(t clock.Time) string { return t.Std().Format("15:04:05.000") },
	"date":    func(t clock.Time) string { return t.Std().Format(time.DateOnly) },
	"between": between,
	"words":   words,
	"join":    strings.Join,
	"tone":    func(state any) string { return tones[fmt.Sprint(state)] },
	"list":    func(items ...string) []string { return items },
	"pair":    func(a, b any) []any { return []any{a, b} },
}

func words(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") }

// colour returns the class of the nth channel or cell.
func colour(n int) string { return fmt.Sprint("c", n%8) }

// tones colour the words that say how something stands. The word is always shown too.
var tones = map[string]string{
	"succeeded": "good", "delivered": "good", "healthy": "good", "done": "good", "promoted": "good", "resolved": "good", "agreed": "good",
	"failed": "bad", "dead": "bad", "down": "bad", "ejected": "bad", "rolled_back": "bad", "P0": "bad",
	"processing": "warn", "pending": "warn", "recovering": "warn", "lowered": "warn", "open": "warn", "P1": "warn",
	"requires_action": "info", "running": "info",
}

func between(from, to clock.Time) string {
	switch d := max(0, to.Std().Sub(from.Std())); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}
