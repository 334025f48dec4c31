package payments

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/payments/store"
	"tollgate/router"
)

// An ActionView shows what an operator has done.
type ActionView struct {
	ID       string         `json:"id"`
	At       clock.Time     `json:"at"`
	Operator string         `json:"operator"`
	Action   string         `json:"action"`
	Merchant string         `json:"merchant"`
	User     string         `json:"user"`
	ObjectID string         `json:"object_id"`
	Detail   jsontext.Value `json:"detail"`
}

// ViewAction shows an action's record.
func ViewAction(r *store.Record) ActionView {
	return ActionView{r.ID, r.At, r.Operator, strings.TrimPrefix(r.Type, store.ActionPrefix), r.Merchant, r.User, r.ObjectID, jsontext.Value(r.Object)}
}

// Gist puts the detail into at most a few lines for people.
func (a ActionView) Gist() (lines []string) {
	const most = 10
	var version ConfigVersion
	var refund RefundView
	var control struct {
		After jsontext.Value `json:"after"`
	}
	switch {
	case a.Action == "config" && json.Unmarshal(a.Detail, &version) == nil:
		lines = []string{"in force at " + version.Process}
		for _, c := range version.Changes {
			lines = append(lines, fmt.Sprintf("%s: %s → %s", c.Setting, cmp.Or(c.Before, "none"), cmp.Or(c.After, "none")))
		}
	case (a.Action == "refund" || a.Action == "return_surplus") && json.Unmarshal(a.Detail, &refund) == nil:
		lines = []string{money.Text(refund.Amount, refund.Currency) + ", as " + refund.ID}
	case a.Action == "control" && json.Unmarshal(a.Detail, &control) == nil:
		if lines = fieldsOf(control.After); lines == nil {
			lines = []string{"ended"}
		}
	default:
		lines = fieldsOf(a.Detail)
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return lines
}

func fieldsOf(object jsontext.Value) (lines []string) {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal(object, &fields) // What is no object has none.
	currency, _ := jsontext.AppendUnquote(nil, fields["currency"])
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value, err := jsontext.AppendUnquote(nil, fields[name])
		if err != nil {
			value = fields[name]
		}
		if minor, err := strconv.ParseInt(string(value), 10, 64); err == nil && len(currency) > 0 && (name == "amount" || name == "fee") {
			value = []byte(money.Text(minor, strings.ToUpper(string(currency))))
		}
		lines = append(lines, fmt.Sprintf("%s: %.300s", words(name), value))
	}
	return lines
}

// A ConfigVersion is a config that a process has put in force.
type ConfigVersion struct {
	Process string        `json:"process"`
	Digest  string        `json:"digest"`
	At      clock.Time    `json:"at"`
	Changes []conf.Change `json:"changes,omitempty"` // From the process's last; none at its start.
}

// NoteConfigOp journals a config version in home.
var NoteConfigOp = cluster.Op[ConfigVersion, cluster.None]{Name: "note-config", Timeout: 2 * time.Second}

func (c *Core) noteConfig(v ConfigVersion) (cluster.None, error) {
	return cluster.None{}, c.do(&Caller{Operator: "config"}, nil, func(w *work) error {
		return w.noteAction(owner{partition: router.Home}, "config", v.Digest, v)
	}, router.Home)
}
