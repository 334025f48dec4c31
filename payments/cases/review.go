package cases

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"tollgate/channels/statement"
	"tollgate/internal/clock"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/payments/match"
)

// Rules is how a statement's rows are judged.
var Rules = match.Rules{TimeTolerance: match.DefaultTimeTolerance}

// Found returns a finding of one of match's classes.
func Found(class match.Class, format string, args ...any) Finding {
	return Finding{class.String(), "P" + strconv.Itoa(class.Priority()), fmt.Sprintf(format, args...)}
}

const unconfirmed = "unconfirmed"

// Unconfirmed returns the finding of something that the channel has neither borne out nor denied.
func Unconfirmed(why string) Finding { return Finding{unconfirmed, "P1", why} }

// Raise notes a doubt, unless the case has the same or a graver one. It reports whether the doubt is new.
func (c *Case) Raise(doubt Doubt) bool {
	old := c.Doubt
	if old != nil && old.Finding == doubt.Finding {
		return false
	}
	if old == nil || old.Accepted || old.Class == unconfirmed || doubt.Class != unconfirmed && doubt.Priority <= old.Priority {
		c.Doubt = &doubt
	}
	return true
}

// Answer drops a doubt that was only the channel's silence.
func (c *Case) Answer() {
	if c.Doubt != nil && c.Doubt.Class == unconfirmed {
		c.Doubt = nil
	}
}

// Confirm drops the doubt, since the channel has been asked and agrees. That says nothing of a second charge.
func (c *Case) Confirm() {
	if c.Doubt != nil && c.Doubt.Class != match.Duplicate.String() {
		c.Doubt = nil
	}
}

// rows returns the times that the statements say money moved or, if none or it came back, a row that says it did not.
func (c *Case) rows() (rows []statement.Row) {
	lines, movedOn := c.Statements.Lines, ""
	if c.Statements.Matched {
		rows, movedOn = append(rows, *c.Ours), c.Statements.OwnDay
		rows[0].Status = statement.Succeeded
	}
	for i, line := range lines {
		overtaken := line.Status == statement.Processing && lines[len(lines)-1].Day > line.Day
		if line.Status != statement.Failed && !overtaken && (!c.Stray || !slices.ContainsFunc(lines[:i], line.restates)) {
			rows, movedOn = append(rows, line.Row), max(movedOn, line.Day)
		}
	}
	if len(lines) > 0 {
		if last := lines[len(lines)-1]; rows == nil || len(rows) == 1 && last.Status == statement.Failed && last.Day > movedOn {
			return []statement.Row{last.Row}
		}
	}
	return rows
}

// restates reports whether a line is beyond doubt an earlier day's again, as when two statements overlap.
func (l Line) restates(earlier Line) bool {
	l.Line = earlier.Line
	return l.Row == earlier.Row && (l.ChannelID != "" || l.Time != 0)
}

func (c *Case) oursSucceeded() bool { return c.Ours != nil && c.Ours.Status == statement.Succeeded }

// adjusted sums the adjustments in the case's currency.
func (c *Case) adjusted() (amount, fee, automaticFee int64) {
	for _, a := range c.Adjustments {
		if a.Currency != c.Currency() {
			continue
		}
		if amount, fee = amount+a.Amount, fee+a.Fee; a.Approver == "" {
			automaticFee += a.Fee
		}
	}
	return amount, fee, automaticFee
}

// FeeDue returns the fee to post with no operator. What earlier statements had posted is taken off it.
func (c *Case) FeeDue() int64 {
	booked, fee, automatic := c.adjusted()
	if rows := c.rows(); len(rows) == 1 && c.Ours != nil && c.Ours.Time != 0 {
		theirs, s := rows[0], &c.Statements
		gap := theirs.Fee - c.Ours.Fee - (fee - automatic)
		amountFits := theirs.Amount == c.Ours.Amount || inflow(&theirs)-inflow(c.Ours) == booked
		if theirs.Status != statement.Failed && amountFits && theirs.FeeCurrency == c.Ours.Currency && s.LeastFee <= gap && gap <= s.MostFee {
			return gap - automatic
		}
	}
	return -automatic
}

// NeedsQuery reports whether a statement gives an outcome that the channel's own answer could make ours.
func (c *Case) NeedsQuery() bool {
	return c.State == Open && c.Class == match.Status.String() && c.Ours != nil && c.Ours.Time == 0
}

// difference returns how the statements differ from the books, adjustments included; nothing if they do not.
func (c *Case) difference() Finding {
	rows, found := c.rows(), Finding{}
	switch {
	case c.Shortfall != nil:
		return c.unborne()
	case len(rows) > 1 && (c.Ours != nil || isListed(rows)):
		found = Found(match.Duplicate, "the statements list it %d times, for %s", len(rows), amountOf(&rows[1]))
	case len(rows) > 0:
		found = c.compare(rows)
	case c.Statements.Overdue && c.oursSucceeded():
		found = Found(match.OursOnly, "no statement lists our %s of %s", c.Ours.Kind, amountOf(c.Ours))
	case c.oursSucceeded() || c.Statements.LastDay == "": // They have yet to say.
		return found
	}

	booked, _, _ := c.adjusted()
	var gap int64
	for _, row := range rows {
		if row.Status != statement.Failed {
			gap += inflow(&row)
		}
	}
	if c.oursSucceeded() {
		gap -= inflow(c.Ours)
	}
	books := func(amount int64) bool { // Some statements write a dispute with no sign.
		return booked == amount || booked == -amount && amount > 0 && isListed(rows)
	}
	switch {
	case booked == 0, slices.ContainsFunc(rows, func(row statement.Row) bool { return row.Currency != c.Currency() }):
		return found
	case books(gap):
		return c.unbookedFee(rows)
	case isListed(rows) && slices.ContainsFunc(rows, func(row statement.Row) bool { return books(inflow(&row)) }):
		return found // What remains is whether it moved money more than once.
	default:
		return Found(match.Amount, "the statements differ from our record by %s, but it was adjusted by %s", money.Text(gap, c.Currency()), money.Text(booked, c.Currency()))
	}
}

// unborne returns the part of a shortfall that no adjustment has given to anybody.
func (c *Case) unborne() Finding {
	s := c.Shortfall
	if booked, _, _ := c.adjusted(); booked != -s.Amount {
		return Finding{"shortfall", "P0", fmt.Sprintf("a restore forgot this transfer, and the wallet of %q lacked %s of it; nobody bears %s",
			s.User, money.Text(s.Amount, s.Currency), money.Text(s.Amount+booked, s.Currency))}
	}
	return Finding{}
}

// unbookedFee compares the fees of rows whose amounts an adjustment has accounted for.
func (c *Case) unbookedFee(rows []statement.Row) Finding {
	_, ours, _ := c.adjusted()
	if c.oursSucceeded() {
		ours += c.Ours.Fee
	}
	theirs, stated := int64(0), false
	for _, row := range rows {
		if row.Status != statement.Failed && row.FeeCurrency == c.Currency() {
			theirs, stated = theirs+row.Fee, true
		}
	}
	if !stated || theirs == ours {
		return Finding{}
	}
	return feeFinding(money.Text(theirs, c.Currency()), money.Text(ours, c.Currency()))
}

func feeFinding(theirs, ours string) Finding {
	return Found(match.Fee, "the statement has a fee of %s, and we have %s", theirs, ours)
}

func isListed(rows []statement.Row) bool {
	return slices.ContainsFunc(rows, func(row statement.Row) bool { return row.Kind == statement.Other })
}

func (c *Case) compare(rows []statement.Row) Finding {
	theirs := &rows[0]
	if c.Ours == nil {
		if Rules.Judge(nil, theirs) != match.ChannelOnly {
			return Finding{}
		}
		return Found(match.ChannelOnly, "we have no record of this %s of %s; rows that list it: %d", theirs.Kind, amountOf(theirs), len(rows))
	}
	ours := *c.Ours
	_, fee, _ := c.adjusted()
	ours.Fee += fee
	if made, _, _ := id.FromReference(c.Reference); ours.Time != 0 && id.Time(made) <= theirs.Time {
		ours.Time = min(ours.Time, theirs.Time) // We may have heard of it late.
	}
	// A statement lists a refund when it is accepted or paid, and is not changed if it comes back.
	if ours.Kind == statement.Refund && ours.Status == statement.Failed && (ours.Time != 0 || theirs.Status == statement.Processing) {
		ours.Status = theirs.Status
	}
	if ours.Status == statement.Processing && theirs.Status == statement.Processing {
		ours.FeeCurrency = "" // It is judged once it has ended.
	}
	switch class := Rules.Judge(&ours, theirs); class {
	case match.Amount:
		return Found(class, "the statement has %s, and we have %s", amountOf(theirs), amountOf(&ours))
	case match.Status:
		return Found(class, "the statement has it as %s, and we have it as %s", theirs.Status, ours.Status)
	case match.Fee:
		return feeFinding(money.Text(theirs.Fee, theirs.FeeCurrency), money.Text(ours.Fee, ours.Currency))
	case match.Details:
		return Found(class, "the statement has %q at %s, and we have %q at %s",
			theirs.ChannelID, theirs.Time.Std().Format(time.RFC3339), ours.ChannelID, ours.Time.Std().Format(time.RFC3339))
	default:
		return Finding{}
	}
}

func inflow(row *statement.Row) int64 {
	if row.Kind == statement.Refund {
		return -row.Amount
	}
	return row.Amount
}

func amountOf(row *statement.Row) string { return money.Text(row.Amount, row.Currency) }

// Review brings the class and the state into line with the evidence.
func (c *Case) Review(now clock.Time) {
	rows, found := c.rows(), c.difference()
	if len(rows) > 0 && found == (Finding{}) && c.oursSucceeded() {
		c.Answer() // A statement is a second word too.
	}
	if found == c.Accepted {
		found = Finding{}
	}
	if d := c.Doubt; d != nil && !d.Accepted && (found.Class == "" || d.Priority < found.Priority) {
		found = d.Finding
	}
	was := c.Finding
	switch {
	case found.Class != "":
		if c.State != Open {
			c.OpenedAt, c.EndedAt = now, 0
		}
		c.State, c.Finding = Open, found
	case c.State == Open:
		c.State, c.EndedAt, c.Proposal = Closed, now, nil
	case c.State == Resolved:
	case isListed(rows):
		c.State, c.Finding = Listed, Finding{Class: match.Listed.String(), Why: rows[0].Category + " of " + amountOf(&rows[0])}
	case c.State == Closed:
	case c.Statements.Absent && len(rows) == 0 && c.oursSucceeded():
		c.State = Carried
	default:
		c.State, c.Finding = Agreed, Finding{}
	}
	if c.Finding != was {
		c.Proposal = nil // It was made on other evidence.
	}
}
