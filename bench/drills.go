package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"tollgate/bench/drills"
	"tollgate/internal/admin"
	"tollgate/payments/audit"
	"tollgate/payments/store"
)

// Drills runs a whole deployment under load and faults, and checks from outside that no promise was broken.
type Drills struct {
	Program    string
	Seed       uint64
	Operations int64
	Faults     int
	Clerks     int           // More make larger batches, which a long run needs. A short one must get by on a busy machine.
	Within     time.Duration // If set, a slow machine gets all the faults in this time, and fewer operations.
	Progress   io.Writer
}

// FullDrill and QuickDrill are the two usual sizes.
var (
	FullDrill  = Drills{Operations: 1_000_000, Faults: 500, Clerks: 512}
	QuickDrill = Drills{Operations: 30_000, Faults: 40, Clerks: 64, Within: 40 * time.Second}
)

// Violations is the error of a drill that has found some.
type Violations struct {
	All []drills.Violation

	seed   uint64
	began  time.Time
	faults []*fault
	logs   string
}

// Run returns its figures, and *Violations if there are any.
func (d *Drills) Run(ctx context.Context) (Results, error) {
	return d.onRange(ctx, func(r *drillRange, results *Results) (faults []*fault, err error) {
		faults, r.longestMove = r.schedule(d.Seed, d.Faults), cmp.Or(3*d.Within, 20*time.Minute)
		began, mended := time.Now(), new(atomic.Bool)
		progress := func() float64 {
			return max(float64(r.shop.Begun.Load())/float64(d.Operations), time.Since(began).Seconds()/cmp.Or(d.Within, math.MaxInt64).Seconds())
		}
		var striking sync.WaitGroup
		striking.Go(func() {
			defer mended.Store(true) // The load goes on until then, so that every fault meets it.
			err = r.inflict(faults, progress)
		})
		r.trade(drills.Pace{Clerks: d.Clerks, Stories: rate.Inf}, d.Progress, func() bool { return progress() < 1 || !mended.Load() })
		results.report("operations a second", float64(r.shop.Begun.Load())/time.Since(began).Seconds())
		striking.Wait()
		results.report("faults", float64(len(faults)))
		*results = append(*results, tallyMoves(faults, r.config)...)
		results.report("operations repeated at the end", float64(r.shop.AskAgain(r.ctx, 5)))
		return faults, err
	})
}

// onRange starts a deployment, puts it through something, and checks it.
func (d *Drills) onRange(ctx context.Context, ordeal func(*drillRange, *Results) ([]*fault, error)) (results Results, err error) {
	r := &drillRange{ctx: ctx, program: d.Program}
	defer func() { r.close(err != nil && ctx.Err() == nil) }()
	defer debug.SetGCPercent(debug.SetGCPercent(300)) // What the drill spends is taken from what it drills.
	fmt.Fprintln(d.Progress, "seed", d.Seed)
	if err := r.start(d.Seed); err != nil {
		return nil, err
	}
	found := &Violations{seed: d.Seed, began: time.Now(), logs: r.dir}
	found.faults, err = ordeal(r, &results)
	results = append(results, tallyOperations(r.shop)...)

	stage := func(name string, check func(*Violations, *Results) error) func() error {
		return func() error {
			fmt.Fprintf(d.Progress, "%4.0f s: %s\n", time.Since(found.began).Seconds(), name)
			return check(found, &results)
		}
	}
	checkErr := inTurn(
		stage("settling, and checking from outside", r.checkFromOutside),
		stage("reconciling", r.checkStatements),
		stage("checking what reconciliation and settlement have done", r.checkFromOutside),
		stage("verifying the books and the audit trail", r.checkAtRest),
	)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	found.All = append(found.All, r.logged...)
	results.report("events in the feed", float64(r.events))
	results.report("checks that needed a second look", float64(r.secondLooks))
	results.report("steps of a move called off and begun again", float64(r.calledOff.Load()))
	results.under("violations", float64(len(found.All)), 1)
	if err = errors.Join(err, checkErr); len(found.All) > 0 {
		err = errors.Join(found, err)
	} else if err != nil {
		err = fmt.Errorf("the drill with seed %d could not be finished; its logs are in %s: %w", d.Seed, r.dir, err)
	}
	return results, err
}

// trade has the shop trade for as long as it is open, and follows the feed meanwhile.
func (r *drillRange) trade(pace drills.Pace, progress io.Writer, open func() bool) {
	var trading sync.WaitGroup
	trading.Go(func() { r.shop.Trade(r.ctx, pace, open) })
	trading.Go(func() { r.feed.Follow(r.ctx, open) })
	every := rate.Sometimes{Interval: 10 * time.Second}
	for began := time.Now(); open() && drills.Sleep(r.ctx, 100*time.Millisecond); {
		every.Do(func() {
			fmt.Fprintf(progress, "%4.0f s: %d operations\n", time.Since(began).Seconds(), r.shop.Begun.Load())
		})
	}
	trading.Wait()
}

// tallyMoves shows what each move went through.
func tallyMoves(faults []*fault, cells any) (results Results) {
	for _, move := range faults {
		if move.target != cells {
			continue
		}
		during := 0
		for _, f := range faults {
			if f != move && f.began.Before(move.ended) && f.began.After(move.began) {
				during++
			}
		}
		results.report(fmt.Sprintf("  faults during a move of %.0f s", move.ended.Sub(move.began).Seconds()), float64(during))
	}
	return results
}

// tallyOperations shows that each kind was done, and not only refused.
func tallyOperations(shop *drills.Shop) (results Results) {
	done, asked := drills.Done(shop.Operations())
	results.report("operations", float64(len(shop.Operations())))
	for _, kind := range slices.Sorted(maps.Keys(asked)) {
		results.report("  "+string(kind)+", carried out", float64(done[kind]))
		results.report("  "+string(kind)+", refused or failed", float64(asked[kind]-done[kind]))
	}
	results.report("retries", float64(shop.Retries.Load()))
	return results
}

// letTimePass steps the clocks of the cells and the channels together, in place of waiting for what falls due.
func (r *drillRange) letTimePass(d time.Duration) {
	for _, p := range append([]*drilled{r.simulator}, r.instances...) {
		p.clock.Step(d)
	}
}

// settle lets time pass until everything has ended and has been delivered. It reports false if progress stops first.
func (r *drillRange) settle() (bool, error) {
	const (
		stride = 2 * time.Minute // Within the age at which a channel's signature is still believed.
		// least covers the last look at a closed payment, even if that was planned by a clock that was ahead.
		least    = 20 * time.Minute
		stagnant = 30 * time.Second
	)
	for passed, last, progressed := time.Duration(0), -1, time.Now(); ; {
		unsettled, err := r.feed.Unsettled(r.ctx)
		if err != nil || unsettled == 0 && passed >= least {
			return true, err
		}
		switch {
		case unsettled < last:
			progressed = time.Now()
		case time.Since(progressed) > stagnant:
			return false, nil
		default:
			r.letTimePass(stride)
			passed += stride
		}
		last = unsettled
		time.Sleep(150 * time.Millisecond)
	}
}

// checkFromOutside takes a second look after a first that finds something: a cell may have been about to learn it from a channel.
func (r *drillRange) checkFromOutside(found *Violations, _ *Results) error {
	passing := []drills.Rule{drills.Stranded, drills.Mischarged, drills.Unbalanced, drills.Undelivered} // No news could mend the others.
	if len(found.All) > 0 {                                                                             // It would only find them again.
		return nil
	}
	for look := range 2 {
		r.secondLooks += look
		settled, err := r.settle()
		if err != nil {
			return err
		}
		evidence, err := r.feed.Gather(r.ctx, r.simulator.listen)
		if err != nil {
			return err
		}
		r.events, r.movements = evidence.Size()
		found.All = evidence.Check()
		if len(found.All) == 0 || !settled || slices.ContainsFunc(found.All, func(v drills.Violation) bool { return !slices.Contains(passing, v.Rule) }) {
			break
		}
	}
	return nil
}

// checkStatements goes on to the next day, since only a whole day's statement shows what the channel lacks.
func (r *drillRange) checkStatements(found *Violations, results *Results) error {
	const day, carryOver = 24 * time.Hour, time.Hour
	now := r.simulator.clock.Now()
	tomorrow := now.Truncate(day).Add(day)
	r.letTimePass(tomorrow.Add(2 * carryOver).Sub(now.Round(0)))

	operator := drills.Operator{URL: "http://" + r.gateways[0].admin + admin.Prefix, Token: r.secret + "-admin"}
	rows := 0
	for date := found.began.Add(-carryOver).Truncate(day); !date.After(tomorrow); date = date.Add(day) {
		for _, channel := range drillChannels {
			agreed, err := operator.Reconcile(r.ctx, channel, date.UTC().Format(time.DateOnly))
			if rows += agreed; err != nil {
				return err
			}
		}
	}
	results.report("statement rows that agree", float64(rows))
	cases, err := operator.OpenCases(r.ctx, r.shop.Operations())
	if found.All = append(found.All, cases...); rows < r.movements*9/10 { // Those around midnight agree as cases.
		found.add(drills.Unreconciled, fmt.Sprintf("only %d of the channels' %d movements agree with a statement", rows, r.movements))
	}
	return err
}

// checkAtRest stops Tollgate, and runs its own checks of the books and of the audit trail.
func (r *drillRange) checkAtRest(found *Violations, results *Results) error {
	r.stop()
	var readers []*store.Reader
	for _, cell := range r.config.Cells {
		books, err := store.OpenReader(r.ctx, string(cell.Database), cell.Name)
		if err != nil {
			return err
		}
		defer books.Close()
		readers = append(readers, books)
	}
	trail, err := audit.Verify(r.ctx, readers, r.config.Audit.Trusted(), nil)
	if err != nil {
		return err
	}
	results.report("audit records", float64(trail.Records))
	if int(trail.Records) < r.events {
		found.add(drills.Unsound, fmt.Sprintf("the audit trail has %d records, for %d events", trail.Records, r.events))
	}
	if found.add(drills.Unsound, trail.Faults...); trail.Unsigned > 0 {
		found.add(drills.Unsound, fmt.Sprint(trail.Unsigned, " audit records are unsigned after a clean stop"))
	}
	verdict, err := r.config.Verify(r.ctx, "")
	if err != nil {
		return err
	}
	found.add(drills.Unsound, verdict.Faults...)
	for _, cell := range verdict.Cells {
		found.add(drills.Unsound, cell.Faults...)
	}
	if verdict.InTransit > 0 {
		found.add(drills.Stranded, fmt.Sprint(verdict.InTransit, " transfers are still between cells"))
	}
	return nil
}

func (v *Violations) add(rule drills.Rule, details ...string) {
	for _, detail := range details {
		v.All = append(v.All, drills.Violation{Rule: rule, Detail: detail})
	}
}

func (v *Violations) byRule() map[drills.Rule][]drills.Violation {
	grouped := map[drills.Rule][]drills.Violation{}
	for _, one := range v.All {
		grouped[one.Rule] = append(grouped[one.Rule], one)
	}
	return grouped
}

func (v *Violations) Error() string { return v.describe(5) + "\nThe logs are in " + v.logs }

// describe shows the first few of each rule, with the faults that were near their operations.
func (v *Violations) describe(shown int) string {
	const near = 2 * time.Second
	var text strings.Builder
	fmt.Fprintf(&text, "%d violations with --seed %d", len(v.All), v.seed)
	span := func(from, to time.Time) string {
		return fmt.Sprintf("%.1f to %.1f s", from.Sub(v.began).Seconds(), to.Sub(v.began).Seconds())
	}
	grouped := v.byRule()
	for _, rule := range slices.Sorted(maps.Keys(grouped)) {
		fmt.Fprintf(&text, "\n%s: %d", rule, len(grouped[rule]))
		began := func(one drills.Violation) int64 {
			return cmp.Or(one.Operation, &drills.Operation{Began: time.Now()}).Began.Unix()
		}
		slices.SortStableFunc(grouped[rule], func(a, b drills.Violation) int { return cmp.Compare(began(a), began(b)) })
		for _, one := range grouped[rule][:min(shown, len(grouped[rule]))] {
			op := one.Operation
			if op == nil {
				fmt.Fprintf(&text, "\n  %s", one.Detail)
				continue
			}
			fmt.Fprintf(&text, "\n  %v (%s): %s", op, span(op.Began, op.Ended), one.Detail)
			for _, f := range v.faults {
				if f.began.Before(op.Ended.Add(near)) && f.ended.After(op.Began.Add(-near)) {
					fmt.Fprintf(&text, "\n    near: %s (%s)", f.name, span(f.began, f.ended))
				}
			}
		}
	}
	return text.String()
}
