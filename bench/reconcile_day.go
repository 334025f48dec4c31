package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tollgate/channels"
	"tollgate/channels/generic"
	"tollgate/channels/sim"
	"tollgate/channels/statement"
	"tollgate/internal/app"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/id"
	"tollgate/internal/link"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/lifecycle"
	"tollgate/payments/reconcile"
	"tollgate/payments/verify"
)

// mishaps are what the simulator does to one payment in a hundred, each.
var mishaps = []string{
	"decline", "fault", "paid", "charge_502", "charge_500", "garbage", "duplicate_callback", "lost_callback", "early_callback", "reordered_callback",
	"refund_decline", "refund_pending", "action", "late",
}

// A playedDay is a day of payments through the core and the simulator, on a clock that the payments move.
type playedDay struct {
	*deployment
	day       string
	payments  int
	millis    atomic.Int64
	channel   *channels.Channel
	statement bytes.Buffer // As the simulator issues it.
	want      map[string]string
	missed    []string // Payments that succeeded unheard.
}

func (p *playedDay) now() time.Time { return time.UnixMilli(p.millis.Load()) }

// play serves the simulator and its callbacks in this process for as long as the day lasts.
func (p *playedDay) play() (err error) {
	start, _ := clock.Zone{}.DayStart(p.day)
	p.millis.Store(int64(start))
	var listeners [2]net.Listener
	for i := range listeners {
		if listeners[i], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
		defer listeners[i].Close()
	}
	quiet, config, terms := slog.New(slog.DiscardHandler), *p.config.Simulator, &p.config.Channels[0]
	config.Channels = map[string]sim.Terms{"sim": {FeeRate: terms.Fee.Rate}}
	simulator, err := sim.Open(&config, quiet, p.now)
	if err = cmp.Or(err, p.open()); err != nil {
		return err
	}
	go func() { _ = simulator.Serve(listeners[0]) }()
	defer func() { err = errors.Join(err, simulator.Shutdown(p.ctx)) }()

	terms.Generic.URL, p.config.Payments.PublicURL = "http://"+listeners[0].Addr().String()+"/sim", "http://"+listeners[1].Addr().String()
	pool := channels.NewPool(quiet, p.now)
	pool.Apply([]channels.Member{{Config: &terms.Config, Adapter: generic.New(terms.Generic, p.now)}}, &p.config.Routing)
	p.channel, p.core = pool.Named("sim"), payments.New(p.store, cluster.New(nil, link.Secrets{}),
		payments.Settings{Config: &p.config.Payments, Risk: &p.config.Risk, Vault: &p.config.Encryption, Channels: pool}, quiet, p.now)
	callbacks := &http.Server{ReadTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // What is cut short fails its signature.
		if _, err := p.core.Callback(new(payments.Caller), "sim", r.Header, body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	})}
	go func() { _ = callbacks.Serve(listeners[1]) }()
	defer callbacks.Close()

	const minutes, busyMinutes = 24 * 60, 22 * 60
	var made int
	for minute := range minutes {
		p.millis.Store(int64(start.Add(time.Duration(minute) * time.Minute)))
		var paying errgroup.Group
		for ; made < p.payments*min(minute+1, busyMinutes)/busyMinutes; made++ {
			n := made
			paying.Go(func() error { return p.pay(n) })
		}
		err = cmp.Or(paying.Wait(), p.ctx.Err())
		for more := true; more && err == nil; p.core.AwaitPolls() {
			more, err = p.core.Sweep()
			p.core.Confirm(p.ctx)
		}
		if err != nil {
			return err
		}
	}
	for range p.payments / 1000 { // Nothing polls these now.
		payment, err := p.order(0, "lost_callback")
		if p.missed = append(p.missed, payment.ID); err != nil {
			return err
		}
	}
	return p.channel.Adapter.Statement(p.ctx, start.Std(), &p.statement)
}

func (p *playedDay) order(n int, scenario string) (*lifecycle.Payment, error) {
	caller := &payments.Caller{Merchant: "cards", User: "user-" + strconv.Itoa(n%ledgerUsers), IdempotencyKey: rand.Text()}
	payment, _, err := p.core.Pay(caller, lifecycle.ForOrder, payments.PayRequest{
		OrderNo: rand.Text(), Amount: 100 + int64(n)*7919%100_000, Currency: "USD", Method: "card", Metadata: map[string]string{"simulate": scenario},
	})
	return cmp.Or(payment, new(lifecycle.Payment)), err
}

func (p *playedDay) pay(n int) error {
	var scenario string
	if n%100 < len(mishaps) {
		scenario = mishaps[n%100]
	}
	payment, err := p.order(n, scenario)
	if err == nil && payment.Status == lifecycle.Succeeded && (n%25 == 0 || scenario != "") {
		_, _, err = p.core.Refund(&payments.Caller{Merchant: "cards", IdempotencyKey: rand.Text()}, payment.ID, payments.RefundRequest{Amount: 50})
	}
	return err
}

// plantAll writes the simulator's statement with differences of every class in its first nine tenths, and notes the case that each should have.
func (p *playedDay) plantAll(path string) (err error) {
	const every = 100
	p.want = map[string]string{}
	failure := writeStatement(path, func(add func(statement.Row)) {
		_, err = statement.Read(bytes.NewReader(p.statement.Bytes()), statement.Mapping{}, func(row *statement.Row) error {
			var class string
			if n := row.Line % every; n < len(plantedClasses) && row.Line < p.payments*9/10 {
				class = plantedClasses[n]
			}
			switch r := *row.Clone(); {
			case class == "channel_only":
				add(r)
				if r.Reference = "order-" + strconv.Itoa(r.Line); r.Line%(2*every) == 0 { // Nobody's, or like one of ours.
					r.Reference, r.Kind = id.Reference(id.Payment.New(r.Line%256, r.Time), 1), statement.Payment
				}
				fallthrough
			case class != "":
				plant(class, r, add)
				p.want[r.Reference] = class
			case r.Line%every == every-1: // Within the tolerance.
				r.Fee++
				fallthrough
			default:
				add(r)
			}
			return nil
		})
	})
	return cmp.Or(err, failure)
}

// stillMissed keeps the cell's own polls from the payments that the statement is to repair.
func (p *playedDay) stillMissed(db *sql.DB) (err error) {
	for _, paymentID := range p.missed {
		_, failure := db.Exec("UPDATE payments SET due_at = $1 WHERE id = $2", time.Now().Add(time.Hour).UnixMilli(), paymentID)
		err = cmp.Or(err, failure)
	}
	return err
}

// killMidRun ends the cell with SIGKILL once the statement has made some of its cases.
func (p *playedDay) killMidRun(path string) (made int, err error) {
	uploaded := make(chan error, 1)
	go func() { uploaded <- p.tollgate(new(reconcile.Run), "reconcile", "upload", "sim", p.day, path) }()
	err = p.sql(func(db *sql.DB) (err error) {
		for err == nil && made <= len(p.want)/4 && len(uploaded) == 0 {
			time.Sleep(time.Millisecond)
			err = db.QueryRow("SELECT count(*) FROM cases WHERE state = 'open'").Scan(&made)
		}
		err = errors.Join(err, p.up.cmd.Process.Kill())
		<-p.up.exited
		return errors.Join(err, db.QueryRow("SELECT count(*) FROM cases WHERE state = 'open'").Scan(&made))
	})
	if <-uploaded == nil && err == nil {
		err = errors.New("the run ended before it could be killed")
	}
	return made, err
}

// rerun uploads the statement again, once the dead run's hold has lapsed.
func (p *playedDay) rerun(path string) (err error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
		if err = p.tollgate(new(reconcile.Run), "reconcile", "upload", "sim", p.day, path); err == nil {
			break
		}
	}
	return err
}

// simulatedDay holds the cases of a day with faults against the differences planted in its statement.
func (r *Reconcile) simulatedDay(ctx context.Context) (err error) {
	p := &playedDay{payments: 200_000, day: time.Now().UTC().AddDate(0, 0, -2).Format(time.DateOnly)}
	if r.Quick {
		p.payments = 10_000
	}
	fmt.Fprintf(r.Progress, "day    playing %d payments\n", p.payments)
	p.deployment, err = deploy(ctx, r.Program, "", uploadsConfig)
	defer p.close()
	var (
		path            = filepath.Join(r.dir, "day.csv")
		before, cut     int
		open, again     []*cases.Case
		repaired        []*cases.Case
		verified, fixed = new(verify.Report), 0
	)
	if err = inTurn(func() error { return err }, p.stop, p.play, p.stop, func() error { return p.plantAll(path) }, func() error {
		return p.sql(func(db *sql.DB) error {
			return errors.Join(p.stillMissed(db), db.QueryRow("SELECT count(*) FROM cases").Scan(&before))
		})
	}, p.serve, func() (err error) {
		cut, err = p.killMidRun(path)
		return err
	}, p.serve, func() error {
		return errors.Join(p.rerun(path), p.tollgate(&open, "reconcile", "cases"), p.rerun(path), p.tollgate(&again, "reconcile", "cases"),
			p.tollgate(&repaired, "reconcile", "cases", "--state", "closed"))
	}, func() (err error) {
		verified, err = app.VerifyDatabase(ctx, p.database, "cell-0")
		return err
	}); err != nil {
		return err
	}
	for _, k := range repaired {
		if k.Ours != nil && k.Ours.Status == statement.Succeeded && slices.Contains(p.missed, k.PaymentID) {
			fixed++
		}
	}
	unfound, wrong := maps.Clone(p.want), 0
	for _, k := range open {
		if unfound[k.Reference] != k.Class {
			wrong++
			continue
		}
		delete(unfound, k.Reference)
	}
	r.results.report("day: payments", float64(verified.Payments-ledgerUsers))
	r.results.under("day: cases from its faults and repeated callbacks", float64(before), 1)
	r.results.report("day: differences planted", float64(len(p.want)))
	r.results.under("day: cases open at the kill / planted", float64(cut)/float64(len(p.want)), 1)
	r.results.under("day: differences not found, or misclassed", float64(len(unfound)), 1)
	r.results.under("day: false cases", float64(wrong), 1)
	r.results.atLeast("day: missed successes repaired", float64(fixed), float64(len(p.missed)))
	r.results.under("day: importing again changes a case", map[bool]float64{false: 1}[reflect.DeepEqual(open, again)], 1)
	r.results.under("day: faults in the books afterwards", float64(verified.FaultCount), 1)
	return nil
}
