// Package match compares our records with a statement's rows, and classes the differences.
//
// It reads no clock and no database: the same rows always give the same differences.
package match

import (
	"time"

	"tollgate/channels/statement"
)

// A Class is how a pair of rows differs. The graver come first.
type Class uint8

// The classes.
const (
	ChannelOnly Class = iota // The channel moved money that we have no record of.
	OursOnly                 // We count on money that the statement does not show.
	Amount                   // Or currency.
	Duplicate                // One side has the reference more than once.
	Status
	Fee
	Details // The channel's id, or the time.
	Listed  // No difference: a row that is neither payment nor refund, so has no counterpart.
	Agreed  // No difference.
)

var classNames = [...]string{"channel_only", "ours_only", "amount", "duplicate", "status", "fee", "details", "listed", "agreed"}

func (c Class) String() string { return classNames[c] }

// MarshalText implements encoding.TextMarshaler.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// IsDifference reports whether somebody should look into it.
func (c Class) IsDifference() bool { return c < Listed }

// Priority returns how urgent a difference is, from 0, where money is at stake, to 3.
func (c Class) Priority() int { return max(0, int(c)-int(Duplicate)) }

// DefaultTimeTolerance lets a channel date a payment by the day on which it booked it.
const DefaultTimeTolerance = 24 * time.Hour

// Rules is what a judgement depends on besides the rows.
type Rules struct {
	TimeTolerance time.Duration // How far apart the two times may be. With zero they are not compared.
}

// Judge classes two rows of one kind and reference by their gravest difference. One is nil if its side has no such row.
// A fee, channel's id or time is compared only if both sides state it.
func (r Rules) Judge(ours, theirs *statement.Row) Class {
	switch {
	case isOther(ours) || isOther(theirs):
		return Listed
	case ours == nil && theirs.Status != statement.Failed:
		return ChannelOnly
	case theirs == nil && ours.Status == statement.Succeeded:
		return OursOnly
	case ours == nil || theirs == nil, ours.Status == statement.Failed && theirs.Status == statement.Failed:
		return Agreed // No money moved.
	case ours.Amount != theirs.Amount || ours.Currency != theirs.Currency:
		return Amount
	case ours.Status != theirs.Status && !finishedSince(ours, theirs):
		return Status
	case ours.Fee != theirs.Fee && ours.FeeCurrency == theirs.FeeCurrency, feeCurrenciesDiffer(ours, theirs):
		return Fee
	case ours.ChannelID != theirs.ChannelID && ours.ChannelID != "" && theirs.ChannelID != "", r.farApart(ours, theirs):
		return Details
	default:
		return Agreed
	}
}

func isOther(row *statement.Row) bool { return row != nil && row.Kind == statement.Other }

// finishedSince allows for statements that list a refund when it is accepted, and never again.
func finishedSince(ours, theirs *statement.Row) bool {
	return ours.Kind == statement.Refund && ours.Status == statement.Succeeded && theirs.Status == statement.Processing
}

func feeCurrenciesDiffer(ours, theirs *statement.Row) bool {
	return ours.FeeCurrency != theirs.FeeCurrency && ours.FeeCurrency != "" && theirs.FeeCurrency != "" && ours.Fee|theirs.Fee != 0
}

func (r Rules) farApart(ours, theirs *statement.Row) bool {
	apart := int64(max(ours.Time-theirs.Time, theirs.Time-ours.Time))
	return r.TimeTolerance > 0 && ours.Time != 0 && theirs.Time != 0 && apart > r.TimeTolerance.Milliseconds()
}
