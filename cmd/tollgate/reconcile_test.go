package main

import (
	"strings"
	"testing"
)

func TestStatementAndReconcile(t *testing.T) {
	dir := t.TempDir()
	const header = "type,reference,channel_id,amount,currency,fee,time\n"
	write(t, dir+"/theirs.csv", header+"payment,a,ch_a,10.00,USD,0.59,\npayment,b,ch_b,7.50,USD,0.50,\nrefund,=1+1,\x1b[2J,2.00,USD,-0.05,\ndispute,a,dp,10,USD,15,\n")
	write(t, dir+"/ours.csv", "Order;Sum\nb;7,00\na;10,00\n")
	write(t, dir+"/ours.yaml", "{columns: {reference: Order, amount: Sum}, currency: USD}")
	write(t, dir+"/cut.csv", header+"payment,a,ch_a,10.")
	run := func(exitCode int, args string) string {
		return execute(t, exitCode, dir, nil, self, strings.Fields(args)...)
	}

	summary := parse[struct {
		Rows   int `json:"rows"`
		Totals map[string]struct {
			Payments int `json:"payments"`
			Refunds  int `json:"refunds"`
			Fees     int `json:"fees"`
		} `json:"totals"`
	}](t, run(0, "statement theirs.csv --json"))
	usd := summary.Totals["USD"]
	equal(t, "rows, payments, refunds and fees", [4]int{summary.Rows, usd.Payments, usd.Refunds, usd.Fees}, [4]int{4, 1750, 200, 1604})
	contains(t, run(0, "statement ours.csv --format ours.yaml"), "rows: 2", "17.00")
	contains(t, run(2, "statement ours.csv --format paypal"), "is not one of wechat")

	const both = "reconcile --ours ours.csv --ours-format ours.yaml --theirs theirs.csv"
	contains(t, run(1, both), "Agreed: 1. Differences: 2.", "P0 amount: 1", "ours: 7.00 USD (line 2)", "theirs: 7.50 USD (line 3)", "listed: 1")
	contains(t, run(1, both+" --csv"), "\nP0,channel_only,refund,'=1+1,,,,,,,,,4,", "2.00,USD,-0.05,USD,\nP0,amount,payment,b,2,", "\n,listed,dispute,a,")
	text, _, _ := strings.Cut(run(1, both+" --json"), "differences: 2")
	report := parse[struct {
		Counts   map[string]int   `json:"counts"`
		Findings []map[string]any `json:"findings"`
	}](t, text)
	equal(t, "amount differences", report.Counts["amount"], 1)
	equal(t, "the first finding", report.Findings[0]["reference"], any("=1+1"))

	contains(t, run(0, "reconcile --ours theirs.csv --theirs theirs.csv"), "Agreed: 3. Differences: 0.")
	contains(t, run(2, both+" --max-findings 2"), "over 2 findings")
	if out := run(2, "reconcile --ours theirs.csv --theirs cut.csv --csv"); !strings.HasPrefix(out, "cut.csv: line 2: ") {
		t.Errorf("a damaged file gave:\n%s", out)
	}
}
