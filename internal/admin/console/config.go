package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/admin"
	"tollgate/internal/money"
	"tollgate/payments"
)

type configPage struct {
	Processes Part[admin.List[admin.ConfigStatus]]
	Actions   Part[admin.List[payments.ActionView]]
}

func loadConfig(v *visit) any {
	return configPage{get[admin.List[admin.ConfigStatus]](v, "/config"), get[admin.List[payments.ActionView]](v, v.withQuery("/actions", "cursor"))}
}

// details puts an action's record into a few lines. The audit trail has all of it.
func details(action payments.ActionView) (lines []string) {
	const most = 10
	var version payments.ConfigVersion
	var fields map[string]jsontext.Value
	if action.Action == "config" && json.Unmarshal(action.Detail, &version) == nil {
		for _, c := range version.Changes {
			lines = append(lines, fmt.Sprintf("%s: %s → %s", c.Setting, cmp.Or(c.Before, "none"), cmp.Or(c.After, "none")))
		}
		lines = append([]string{"in force at " + version.Process}, lines...)
	} else if json.Unmarshal(action.Detail, &fields) == nil {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			lines = append(lines, fmt.Sprintf("%s: %.300s", words(name), fields[name]))
		}
	}
	if action.Action == "refund" || action.Action == "return_surplus" {
		var r payments.RefundView
		if json.Unmarshal(action.Detail, &r) == nil {
			lines = []string{money.Text(r.Amount, r.Currency) + ", as " + r.ID}
		}
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return lines
}
