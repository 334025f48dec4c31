package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/throwaway"
	"tollgate/payments/audit"
	"tollgate/payments/risk"
	"tollgate/payments/store"
)

// Security measures what the risk checks, the hash chains and encryption cost.
type Security struct {
	Options
	// Without is a tollgate built without those three, such as that of the commit before them. They have no switch.
	Without string
}

// Run measures the rules, and then each database.
func (s *Security) Run(ctx context.Context) (results Results, err error) {
	if s.wants("rules") {
		micros, err := timeRules()
		if err != nil {
			return nil, err
		}
		results.under("100 rules on a full history, µs", micros, 50)
	}
	if s.wants("sqlite") {
		err = s.measure(ctx, &results, "sqlite", func() (string, error) { return "", nil })
	}
	if s.wants("postgres") && err == nil {
		server, err := throwaway.StartPostgres("shared_buffers=1GB", "max_wal_size=8GB")
		if err != nil {
			return results, err
		}
		defer server.Stop()
		return results, s.measure(ctx, &results, "postgres", server.NewDatabase)
	}
	return results, err
}

// timeRules includes reading the stored history, adding to it and writing it again.
func timeRules() (micros float64, err error) {
	shapes := []string{
		`amount > %d * 100 && currency == "EUR"`, `count_in("%dm") > 40`, `earlier >= 3 && sum_in("5m") >= %d * mean`,
		`new_device && hour < 5 && amount > %d`, `listed("blocked", user) || listed("blocked", ip) || amount == %d`,
		`method in ["card", "wechat"] && sum_in("%dh") > 500000`, `metadata.coupon == "c%d"`, `token_new_ip && amount > %d * mean`,
		`payer_email endsWith "@spam%d.example"`, `kind == "transfer" || weekday == "Sun" && amount > %d * 1000`,
	}
	var text strings.Builder
	text.WriteString("lists: {blocked: {values: [mallory, 10.1.0.0/16]}}\nrules:\n")
	for i := range 100 {
		fmt.Fprintf(&text, "  - {name: r%d, score: 1, when: '%s'}\n", i, fmt.Sprintf(shapes[i%len(shapes)], 1+i/len(shapes)))
	}
	dir, err := os.MkdirTemp("", "tollgate-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	path, config := filepath.Join(dir, "risk.yaml"), new(risk.Config)
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		return 0, err
	}
	if _, err := conf.Load(path, config, config.Check); err != nil {
		return 0, err
	}

	m := &risk.Movement{Kind: "payment", User: "ann", Amount: 1999, Currency: "EUR", Method: "card", IP: "192.0.2.1", Email: "ann@example.com", Prints: risk.Prints{Token: 1}}
	var stored []byte
	var rounds []float64
	for now := clock.At(time.Now()); len(rounds) < 9; {
		const decisions = 10_000
		began := time.Now()
		for range decisions {
			now += 7000
			history, err := risk.Decode(stored)
			if d := config.Decide(m, &history, nil, now); err != nil || d.Failed != nil {
				return 0, fmt.Errorf("rules %v failed: %w", d.Failed, err)
			}
			history.Add(m, now)
			stored = history.Encode()
		}
		rounds = append(rounds, float64(time.Since(began).Microseconds())/decisions)
	}
	return median(rounds), nil
}

func (s *Security) measure(ctx context.Context, results *Results, name string, newDatabase func() (string, error)) error {
	rounds, duration := 7, 4*time.Second
	if s.Quick {
		rounds, duration = 2, 2*time.Second
	}
	var deployments []*deployment
	for _, program := range slices.Compact([]string{s.Program, cmp.Or(s.Without, s.Program)}) {
		database, err := newDatabase()
		if err != nil {
			return err
		}
		config := deploymentConfig
		if program != s.Program {
			config = strings.TrimSuffix(config, keysConfig)
		}
		d, err := deploy(ctx, program, database, config)
		defer d.close()
		if err != nil {
			return err
		}
		deployments = append(deployments, d)
	}
	var rates [2][]float64
	for round := range rounds {
		fmt.Fprintf(s.Progress, "%s, round %d\n", name, round+1)
		for i, d := range deployments {
			rate, _, err := d.walletPayments(duration)
			if err != nil {
				return err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	results.report(name+": signed wallet payments per second", median(rates[0]))
	if rates[1] != nil {
		results.atLeast(name+": that, over the same without the checks", medianRatio(rates[0], rates[1]), 0.85)
	}

	d := deployments[0]
	if err := d.stop(); err != nil {
		return err
	}
	books, err := store.OpenReader(ctx, d.database, "cell-0")
	if err != nil {
		return err
	}
	defer books.Close()
	var speeds []float64
	for range 3 {
		began := time.Now()
		report, err := audit.Verify(ctx, []*store.Reader{books}, d.config.Audit.Trusted(), nil)
		if err != nil {
			return err
		} else if !report.Sound {
			return fmt.Errorf("the audit trail is not whole: %v", report)
		}
		speeds = append(speeds, float64(report.Records)/time.Since(began).Seconds())
	}
	results.atLeast(name+": audit verify, records per second", median(speeds), 300_000)
	return nil
}
