package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"tollgate/internal/admin"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/reconcile"
)

type reconciliationPage struct {
	Cases    Part[admin.List[*cases.Case]]
	Runs     Part[admin.List[reconcile.Run]]
	Hidden   int // Runs that are old and done.
	Channels []string
}

func loadReconciliation(v *visit) any {
	const runsShown = 12
	p := reconciliationPage{
		Cases: get[admin.List[*cases.Case]](v, v.withQuery("/cases", "state", "priority", "channel", "day", "cursor")),
		Runs:  get[admin.List[reconcile.Run]](v, v.withQuery("/books/statements", "channel")),
	}
	if runs := p.Runs.Value.Data; len(runs) > runsShown && !v.Query.Has("runs") {
		undone := slices.DeleteFunc(slices.Clone(runs[runsShown:]), func(r reconcile.Run) bool { return r.State == reconcile.Done })
		p.Runs.Value.Data, p.Hidden = slices.Concat(runs[:runsShown], undone), len(runs)-runsShown-len(undone)
	}
	for _, view := range get[admin.List[admin.ChannelsView]](v, "/channels").Value.Data {
		for _, channel := range view.Channels {
			if !slices.Contains(p.Channels, channel.Name) {
				p.Channels = append(p.Channels, channel.Name)
			}
		}
	}
	return p
}

func (v *visit) statementPath() string {
	return pathOf("books", "statements", v.field("channel"), v.field("day"))
}

func (v *visit) started() string {
	return fmt.Sprintf("The statement of %s for %s is being reconciled; its run below says how that ends.", v.field("channel"), v.field("day"))
}

var statementActions = map[string]action{
	"fetch": func(v *visit) (string, error) { return v.started(), v.send(v.statementPath()+"/fetch", struct{}{}) },
	"upload": func(v *visit) (string, error) {
		if v.file == nil || v.file.FileName() == "" {
			return "", problem.InvalidRequest.New("choose a file")
		}
		_, err := call[reconcile.Run](v, http.MethodPut, v.statementPath(), v.file)
		return v.started(), err
	},
}

func loadCase(v *visit) any {
	return subject(v, get[*cases.Case](v, pathOf("cases", v.r.PathValue("id"))))
}

func changeCase(v *visit, call string, request any) (string, error) {
	k, err := post[cases.Case](v, pathOf("cases", v.r.PathValue("id"), call), request)
	switch {
	case call == "notes":
		return "Noted.", err
	case k.Proposal != nil:
		return "Proposed. Nothing changes until another operator approves it.", err
	default:
		return "The case is now " + string(k.State) + ".", err
	}
}

func resolve(v *visit) (string, error) {
	r := cases.Resolution{Reason: v.field("reason"), Outcome: v.field("outcome")}
	if v.field("amount") == "" && v.field("fee") == "" {
		return changeCase(v, "resolve", r)
	}
	// The currency says how many decimals the amounts have.
	if v.form.Set("currency", strings.ToUpper(v.field("currency"))); !money.IsCurrency(v.field("currency")) {
		return "", problem.InvalidRequest.New("give the currency of the amounts, like USD")
	}
	amount, amountErr := v.amount("amount")
	fee, feeErr := v.amount("fee")
	if err := cmp.Or(amountErr, feeErr); err != nil {
		return "", err
	}
	r.Amount, r.Fee, r.Currency = amount, fee, v.field("currency")
	if r.Platform = v.field("party") == "platform"; !r.Platform {
		r.Merchant = v.field("merchant")
	}
	return changeCase(v, "resolve", r)
}

func decide(call string) action {
	return func(v *visit) (string, error) {
		return changeCase(v, call, payments.Decision{Proposal: v.field("proposal"), Reason: v.field("reason")})
	}
}

var caseActions = map[string]action{
	"note": func(v *visit) (string, error) {
		return changeCase(v, "notes", payments.NoteRequest{Text: v.field("text")})
	},
	"take":    func(v *visit) (string, error) { return changeCase(v, "notes", payments.NoteRequest{Owner: &v.Me.Name}) },
	"resolve": resolve,
	"approve": decide("approve"),
	"reject":  decide("reject"),
}
