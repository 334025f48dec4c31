package payments

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/payments/cases"
	"tollgate/payments/store"
)

// What a statement's join finds is only a suspicion. It is judged here, under its partition's lock.

// A Docket is what one day's statement says about some cases of one partition.
type Docket struct {
	Channel, Day string
	Partition    int
	// Turn rises with each of the channel's runs. A docket with no items shuts earlier turns out of its partition.
	Turn int64
	// Imported is, for each day whose statement is in, the time up to which it was matched against our movements.
	Imported     map[string]clock.Time
	CarryOver    int64 // In milliseconds.
	FeeTolerance int64
	FeeRate      uint32 // More tolerance, as a money.Rate of the amount.
	Items        []Evidence
}

// Evidence replaces whatever an earlier statement for the day said about a case. With only an ID, it says nothing.
type Evidence struct {
	CaseID    string
	Reference string
	Stray     bool
	Lines     []cases.Line
	Absent    bool // It lacks our movement of that day.
}

// Verdicts counts cases by their state or, if they are open, by their class.
type Verdicts map[string]int

var judgeOp = cluster.Op[Docket, Verdicts]{Name: "judge"}

// Judge brings cases into line with a statement. A success that we had missed is asked about, and so repaired.
func (c *Core) Judge(d Docket) (Verdicts, error) { return atOwner(c, judgeOp, c.judgeHere, d) }

func (c *Core) judgeHere(d Docket) (Verdicts, error) {
	channel := c.settings.Load().Channels.Named(d.Channel)
	if channel == nil {
		return nil, problem.NotFound.New("the cell %s has no channel named %s", c.store.Cell(), d.Channel)
	}
	judged, err := c.judgeOnce(&d, channel.Zone)
	asked, deadline := false, time.Now().Add(repairTime)
	for _, k := range judged {
		if err == nil && k.NeedsQuery() && awaitRoom(channel, deadline) {
			asked, err = true, c.repair(k)
		}
	}
	if asked && err == nil {
		judged, err = c.judgeOnce(&d, channel.Zone)
	}
	verdicts := Verdicts{}
	for _, k := range judged {
		if k.State == cases.Open {
			verdicts[k.Class]++
		} else {
			verdicts[string(k.State)]++
		}
	}
	return verdicts, err
}

func (c *Core) judgeOnce(d *Docket, zone clock.Zone) (judged []*cases.Case, err error) {
	err = c.do(new(Caller), func(tx *store.Tx) {
		for _, item := range d.Items {
			reference := item.Reference
			if k := tx.Cases.Want(item.CaseID); k != nil {
				reference = k.Reference
			}
			findSubject(d.Channel, reference, tx.Payments.Want, tx.Refunds.Want)
		}
	}, func(w *work) error {
		judged = nil
		if err := w.checkTurn(d); err != nil {
			return err
		}
		for _, item := range d.Items {
			k := w.caseOf(item.CaseID, d.Channel, item.Reference)
			s := w.subjectOf(k)
			k.Stray, judged = k.Stray || item.Stray, append(judged, k)
			d.enter(k, s, item, zone)
			if err := w.review(k, s); err != nil {
				return err
			}
		}
		return nil
	}, d.Partition)
	return judged, err
}

// checkTurn refuses a docket of a run that has been given up for dead, and so may have a statement that has been replaced.
func (w *work) checkTurn(d *Docket) error {
	name := fmt.Sprintf("judging/%s/%03d", d.Channel, d.Partition)
	switch turn, err := store.Decode[int64](w.Notes.Get(name)); {
	case err != nil:
		return err
	case d.Turn < turn:
		return problem.InvalidState.New("a later run has taken over the statements of %s", d.Channel)
	case len(d.Items) == 0:
		return w.PutNote(name, d.Partition, d.Turn)
	default:
		return nil
	}
}

// repairTime bounds a docket's queries. Those left over stay open, for a rerun or an operator.
const repairTime = 15 * time.Second

func awaitRoom(channel *channels.Channel, deadline time.Time) bool {
	for ; time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if channel.HasRoom() {
			return true
		}
	}
	return false
}

func (c *Core) repair(k *cases.Case) error {
	word, err := c.askOfReference(k.Channel, k.Reference)
	if err != nil {
		return err
	}
	return c.hearOfReference(word)
}

// enter puts one day's evidence beside that of the others.
func (d *Docket) enter(k *cases.Case, s subject, item Evidence, zone clock.Zone) {
	st := &k.Statements
	st.Lines = append(slices.DeleteFunc(slices.Clone(st.Lines), func(l cases.Line) bool { return l.Day == d.Day }), item.Lines...)
	slices.SortStableFunc(st.Lines, func(a, b cases.Line) int { return cmp.Compare(a.Day, b.Day) })
	if len(st.Lines) == 0 {
		st.Lines = nil
	}
	if len(item.Lines) > 0 {
		widen(st, d.Day, d.Day)
	}
	if s.p == nil || k.Stray {
		return
	}
	st.MostFee = d.FeeTolerance + money.Rate(d.FeeRate).Of(s.row().Amount)
	if st.LeastFee = -st.MostFee; s.r != nil { // A channel may return the refund's share of the fee.
		high, low := bits.Mul64(uint64(s.p.Attempts[s.n-1].Fee), uint64(s.r.Amount))
		share, _ := bits.Div64(high, low, uint64(s.p.Amount))
		st.LeastFee -= int64(share) + 1
	}
	paidAt := s.paidAt()
	if paidAt == 0 {
		return
	}
	own := zone.Day(paidAt)
	if st.OwnDay = own; own == d.Day {
		st.Absent = item.Absent
	}
	st.Matched = paidAt < d.Imported[own] && !st.Absent && !slices.ContainsFunc(st.Lines, func(l cases.Line) bool { return l.Day == own && !l.Repeat })
	first, last := zone.Day(s.createdAt()), zone.Day(paidAt+clock.Time(d.CarryOver))
	widen(st, first, last)
	st.Overdue = st.Absent
	for day := first; day <= last && st.Overdue; day = clock.AddDays(day, 1) {
		st.Overdue = d.Imported[day] >= zone.DayEnd(day)
	}
}
