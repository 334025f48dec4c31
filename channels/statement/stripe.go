package statement

import "time"

// stripe is an itemized balance or payout report. It has no trailer, but each row must add up.
var stripe = layout{
	name: "stripe", read: readStripe,
	needs: [][]string{{"balance_transaction_id"}, {"created", "created_utc"}, {"currency"}, {"gross"}, {"fee"}, {"reporting_category"}},
}

var stripeTypes = Types{Payment: []string{"charge"}, Refund: []string{"refund"}}

func readStripe(t *table) {
	var (
		category, at                = t.column("reporting_category"), t.column("created_utc", "created")
		gross, fee, net, currency   = t.column("gross"), t.column("fee"), t.column("net"), t.column("currency")
		charged, chargedIn          = t.column("customer_facing_amount"), t.column("customer_facing_currency")
		payment, refund             = t.column("payment_metadata[tollgate_reference]"), t.column("refund_metadata[tollgate_reference]")
		intent, source, transaction = t.column("payment_intent_id"), t.column("source_id"), t.column("balance_transaction_id")

		kinds   = memo[Kind]{work: stripeTypes.kindOf}
		settled unit
		sum     int64
		row     Row
	)
	if t.column("created_utc").exists() {
		t.times.zone = time.UTC
	}
	for t.next() && t.isWhole() {
		if t.isTotal(at) {
			t.requireTotal(gross, settled, sum)
			continue
		}
		settled = t.currency(currency)
		row = Row{
			Kind: kinds.of(t, category), Reference: t.id(payment), ChannelID: t.id(source), Time: t.time(at),
			Amount: t.amount(gross, settled), Currency: settled.code, Fee: t.amount(fee, settled), FeeCurrency: settled.code,
		}
		if net.exists() && t.amount(net, settled) != row.Amount-row.Fee {
			t.failf("net is %s, but gross less fee is %s: the row is edited", t.text(net), major(row.Amount-row.Fee, settled.code))
		}
		switch sum += row.Amount; row.Kind {
		case Payment:
			if t.text(intent) != "" {
				row.ChannelID = t.id(intent)
			}
		case Refund:
			row.Reference, row.Amount = t.id(refund), -row.Amount
		case Other:
			row.Category = t.category(category)
		}
		if row.Kind != Other && row.Amount >= 0 && t.text(charged) != "" { // Our record is in the payer's currency.
			in := t.currency(chargedIn)
			amount := t.amount(charged, in)
			row.Amount, row.Currency = max(amount, -amount), in.code
		}
		if row.ChannelID == "" {
			row.ChannelID = t.id(transaction)
		}
		t.emit(&row)
	}
}
