package store_test

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tollgate/internal/testkit"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
)

// fill gives each growing table 4,000 rows, all of one merchant and one partition, so that neither narrows a search.
func fill(t *testing.T, address string) {
	db, blob := connect(t, address), "x''"
	if store.IsPostgres(address) {
		blob = "''"
	}
	for table, row := range map[string]string{
		"journal":     "'evt_' || n, 0, n, 0, 'deposit', 'shop', 'ann', 'pay_' || n, '{}', '', '', '', '', '', '', '', '{}', 0, 0, n - 1, ''",
		"payments":    "'pay_' || n, 0, 'shop', 'user' || (n % 500), 'order' || n, '', 1, '', '', '', '', '', 0, 0, '', '', '', '', 'succeeded', '', '', '', '', 0, 0, 0, 1, 0, 0, 0",
		"refunds":     "'ref_' || n, 0, 'pay_' || n, 'shop', 'ann', 1, '', 1, 0, 0, 'succeeded', '', '', 0, 0, 1, 0, 0, 0",
		"holds":       "'shop', 'ann', 'hold' || n, 0, '', 0, 1, '', 1, 'confirmed', 1, '', 1",
		"transfers":   "'trf_' || n, 0, 'shop', 'ann', 'bob', 1, '', 0, '', '', 0, 'succeeded', '', 1, 0",
		"wallets":     "'shop', 'user' || n, 0, 'open', '', 0, " + blob,
		"accounts":    "'merchant:' || n || '/EUR/0', 0, '', '', 0",
		"exchanges":   "'exc_' || n, 0, 0, 'pay_' || n, '', '', '', '', '', " + blob + ", " + blob,
		"movements":   "'first', '000000000' || n, 'r' || n, 0, 1, '', 0, '', '', 0",
		"settlements": "'stl_' || n, 0, 'shop', '', '', 0, 0, 0, 0, 0, 0, 0",
		"cases":       "'cas_' || n, 0, 'cas_' || n, 'first', 'agreed', '', 0, '2027', '2027', '', ''",
		"deliveries":  "'dlv_' || n, 0, 'evt_' || n, 'shop', 'main', 'delivered', 1, '', 0",
	} {
		run(t, db, "WITH RECURSIVE numbers(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 4999) INSERT INTO "+table+" SELECT "+row+" FROM numbers")
	}
}

func failure(_ any, err error) error { return err }

func drain[Row any](rows iter.Seq2[Row, error]) error {
	for _, err := range rows {
		if err != nil {
			return err
		}
	}
	return nil
}

var page = store.Page{Limit: 20}

// Each query has the part of SQLite's plan that shows it going straight to its rows.
var queries = []struct {
	name, plan string
	ask        func(*store.Store) error
}{
	{"payment", "(id=?)", func(s *store.Store) error { return failure(s.Payment("pay_3000")) }},
	{"merchant's payments", "(merchant=? AND id<?)", func(s *store.Store) error { return failure(s.Payments("shop", "", "", page)) }},
	{"user's payments", "user_id=? AND id<?", func(s *store.Store) error { return failure(s.Payments("shop", "user7", "", page)) }},
	{"order's payments", "order_no=?", func(s *store.Store) error { return failure(s.Payments("shop", "", "order1007", page)) }},
	{"user's order's payments", "order_no=?", func(s *store.Store) error { return failure(s.Payments("shop", "user7", "order1007", page)) }},
	{"latest payments", "(id<?)", func(s *store.Store) error { return failure(s.LatestPayments(false, page)) }},
	{"latest unknown payments", "payments_due", func(s *store.Store) error { return failure(s.LatestPayments(true, page)) }},
	{"payment's records", "journal_by_payment (object_id=?)", func(s *store.Store) error { return failure(s.RecordsOf("pay_3000", page)) }},
	{"event's deliveries", "(event_id=?)", func(s *store.Store) error { return failure(s.DeliveriesOf("evt_3000", page)) }},
	{"refund", "(id=?)", func(s *store.Store) error { return failure(s.Refund("ref_3000")) }},
	{"payment's refunds", "payment_id=?", func(s *store.Store) error { return failure(s.Refunds("pay_1000", page)) }},
	{"transfer", "(id=?)", func(s *store.Store) error { return failure(s.Transfer("trf_3000")) }},
	{"hold", "name=?", func(s *store.Store) error { return failure(s.Hold("shop", "ann", "hold3000")) }},
	{"wallet", "user_id=?", func(s *store.Store) error { return failure(s.Wallet("shop", "user3000")) }},
	{"statement", "(id=?)", func(s *store.Store) error {
		return failure(s.Statement(&ledger.Wallet{Merchant: "shop", User: "ann"}, 3000, 20))
	}},
	{"account's slices", "slice>? AND slice<?", func(s *store.Store) error { return failure(s.Slices("merchant:3000")) }},
	{"feed", "seq>? AND seq<?", func(s *store.Store) error { return failure(s.Events("shop", "", 0, 3000, 4999, 20)) }},
	{"event", "(id=?)", func(s *store.Store) error { return failure(s.Event("shop", "evt_3000")) }},
	{"events in a span", "id>? AND id<?", func(s *store.Store) error { return failure(s.EventsBetween("shop", "evt_3000", "evt_4999", 20)) }},
	{"deliveries' events", "(id=?)", func(s *store.Store) error {
		return failure(s.EventsOf([]*store.Delivery{{EventID: "evt_1000"}, {EventID: "evt_2000"}, {EventID: "evt_3000"}, {EventID: "evt_4000"}}))
	}},
	{"risk refusals", "journal_risk_refusals", func(s *store.Store) error { return failure(s.RiskRefusals(page)) }},
	{"operators' actions", "journal_operators", func(s *store.Store) error { return failure(s.Actions(page)) }},
	{"payment's exchanges", "payment_id=?", func(s *store.Store) error { return failure(s.Exchanges("pay_1000", page)) }},
	{"unmatched exchanges", "exchanges_unmatched", func(s *store.Store) error { return failure(s.Unmatched(page)) }},
	{"dead letters", "deliveries_dead", func(s *store.Store) error { return failure(s.DeadLetters("shop", page)) }},
	{"due payments", "payments_due", func(s *store.Store) error { return failure(s.DuePayments(9, 20)) }},
	{"due refunds", "refunds_due", func(s *store.Store) error { return failure(s.DueRefunds(9, 20)) }},
	{"due transfers", "transfers_due", func(s *store.Store) error { return failure(s.DueTransfers(9, 20)) }},
	{"due deliveries", "deliveries_due", func(s *store.Store) error { return failure(s.DueDeliveries("shop", "main", 9, 20)) }},
	{"unfinished payments", "payments_due", func(s *store.Store) error { return drain(s.UnfinishedPayments()) }},
	{"unfinished refunds", "refunds_due", func(s *store.Store) error { return drain(s.UnfinishedRefunds()) }},
	{"unfinished transfers", "transfers_due", func(s *store.Store) error { return drain(s.UnfinishedTransfers()) }},
	{"waiting deliveries", "deliveries_due", func(s *store.Store) error { return failure(s.WaitingDeliveries()) }},
	{"dead deliveries", "deliveries_dead", func(s *store.Store) error { return failure(s.DeadDeliveries()) }},
	{"surplus", "slice>? AND slice<?", func(s *store.Store) error { return failure(s.Owed()) }},
	{"overdue holds", "holds_due", func(s *store.Store) error { return failure(s.OverdueHolds(9, 20)) }},
	{"due movements", "movements_due", func(s *store.Store) error { return failure(s.DueMovements("first", 9, 20)) }},
	{"a span's movements", "at>? AND at<?", func(s *store.Store) error {
		return failure(s.Movements(store.Span{Channel: "first", From: 3000, To: 3020}, nil))
	}},
	{"cases in a state", "cases_by_state", func(s *store.Store) error { return failure(s.Cases(store.CaseFilter{State: "open"}, page)) }},
	{"proposals", "cases_proposed", func(s *store.Store) error { return failure(s.Cases(store.CaseFilter{State: store.Proposed}, page)) }},
	{"a day's cases", "cases_by_day", func(s *store.Store) error { return failure(s.CasesOfDay("first", "2028", page)) }},
	{"settlements", "settlements_by_merchant", func(s *store.Store) error { return failure(s.Settlements("shop", page)) }},
	{"pruning", "id<?", func(s *store.Store) error { return failure(s.Prune(9, 9)) }},
}

// The committer plans each statement once, perhaps on an empty table, and keeps the plan as the table grows.
func TestCommittersFirstPlansLast(t *testing.T) {
	address := testkit.Postgres(t)
	p := newProxy(t, address+explaining)
	s := open(t, p.address)
	lookUp := &store.Command{Partitions: []int{0}, Apply: func(tx *store.Tx) error {
		tx.Order("shop", "user7", "no such order")
		tx.Payments.Get("pay_3000")
		tx.Refunds.Get("ref_3000")
		tx.Deliveries.Get("dlv_3000")
		tx.Holds.Get("shop", "ann", "hold3000")
		tx.Wallets.Get("shop", "user3000")
		return nil
	}}
	must(t, s.Do(lookUp))
	fill(t, address)
	p.overheard()
	must(t, s.Do(lookUp))
	plans := regexp.MustCompile(`Query Text: [^\x00]*`).FindAllString(p.overheard(), -1)
	if len(plans) < 6 {
		t.Fatalf("only %d plans were heard", len(plans))
	}
	for _, plan := range plans {
		if strings.Contains(plan, "unnest") && !regexp.MustCompile(`Index (Only )?Scan using (\w+_pkey|payments_by_order)`).MatchString(plan) {
			t.Errorf("it does not go by its key:\n%s", plan)
		}
	}
}

const explaining = "&session_preload_libraries=auto_explain&auto_explain.log_min_duration=0" +
	"&auto_explain.log_level=notice&auto_explain.log_analyze=on&auto_explain.log_timing=off"

func TestNoQueryScansAGrowingTableOnSQLite(t *testing.T) {
	address := t.TempDir() + "/cell.db"
	s, db := open(t, address), connect(t, address)
	fill(t, address)
	for _, query := range queries {
		before := s.Asked()
		must(t, query.ask(s))
		texts := slices.DeleteFunc(s.Asked(), func(text string) bool { return slices.Contains(before, text) })
		if len(texts) == 0 {
			t.Errorf("%s: no query was seen", query.name)
		}
		for _, text := range texts {
			rows, err := db.Query("EXPLAIN QUERY PLAN "+text, slices.Repeat([]any{1}, 6)...)
			must(t, err)
			var plan, step string
			for rows.Next() {
				must(t, rows.Scan(new(int), new(int), new(int), &step))
				plan += step + "\n"
			}
			must(t, rows.Err())
			if !strings.Contains(plan, query.plan) || strings.Count(plan, "SCAN") > strings.Count(plan, "SCAN chain")+strings.Count(plan, "SCAN CONSTANT") {
				t.Errorf("%s: want %s and no scan, in\n%s", query.name, query.plan, plan)
			}
		}
	}
}

// The server explains each query as it really ran, in a notice that the proxy overhears.
func TestNoQueryScansAGrowingTableOnPostgres(t *testing.T) {
	address := testkit.Postgres(t)
	must(t, open(t, address).Close())
	fill(t, address)
	db := connect(t, address)
	rowCounts := regexp.MustCompile(`(?:actual rows=|Rows Removed by [A-Za-z ]+: |loops=)(\d+)`)
	for _, statistics := range []string{"SELECT 'with no statistics'", "ANALYZE"} {
		run(t, db, statistics)
		p := newProxy(t, address+explaining)
		s := open(t, p.address)
		for _, query := range queries {
			p.overheard()
			for range 8 { // From the sixth, the server may keep one plan for all arguments.
				must(t, query.ask(s))
			}
			heard := p.overheard()
			plans := regexp.MustCompile(`Query Text: [^\x00]*`).FindAllString(heard, -1)
			if len(plans) == 0 {
				t.Errorf("%s: no plan was heard", query.name)
			}
			if i := slices.IndexFunc(plans, func(plan string) bool {
				return !strings.Contains(plan, "FROM partitions WHERE partition <") && slices.ContainsFunc(rowCounts.FindAllStringSubmatch(plan, -1), func(count []string) bool {
					n, _ := strconv.Atoi(count[1])
					return n > 100
				})
			}); i >= 0 {
				t.Errorf("%s, after %s: it reads too many rows:\n%s", query.name, statistics, plans[i])
			}
		}
	}
}
