package sim

import (
	"cmp"
	"math"
	"regexp"
	"strings"
	"time"

	"tollgate/internal/money"
)

// The scenarios, which docs/simulator.md describes. Some are also what a channel's Faults do to a call.
const (
	decline   = "decline"
	fault     = "fault"
	action    = "action"
	paid      = "paid"
	late      = "late"
	refuse    = "refuse"
	unfit     = "unfit"
	rateLimit = "rate_limit"
	hang      = "hang"
	slow      = "slow"
	timeout   = "timeout"
	charge500 = "charge_500"
	charge502 = "charge_502"
	garbage   = "garbage"

	duplicateCallback = "duplicate_callback"
	reorderedCallback = "reordered_callback"
	lostCallback      = "lost_callback"
	earlyCallback     = "early_callback"

	refundDecline   = "refund_decline"
	refundPending   = "refund_pending"
	refundTimeout   = "refund_timeout"
	refundFailsLate = "refund_fails_late"
)

const slowBy = 2 * time.Second

var scenarioInText = regexp.MustCompile(`simulate:([\w:-]+)`)

// scenario picks a payment's scenario from its metadata, or else its description. NAME:CHANNEL is for one channel only.
func (c *call) scenario(named, description string) string {
	if named == "" && strings.Contains(description, "simulate:") {
		if match := scenarioInText.FindStringSubmatch(description); match != nil {
			named = match[1]
		}
	}
	name, channel, limited := strings.Cut(named, ":")
	if limited && channel != c.channel {
		return ""
	}
	return name
}

// turnedAway returns the error of a call whose mishap stops it before it does anything.
func (c *call) turnedAway() error {
	switch c.mishap {
	case hang:
		return errIgnored
	case refuse:
		return errRefused
	case unfit:
		return errUnfit
	case rateLimit:
		return errRateLimited
	}
	return nil
}

func (c *call) account() account { return account{c.channel, c.protocol} }

func (c *call) find(key string) (Item, bool) { return c.books.find(c.account(), key) }

// resent finds what an earlier send created, and counts this one.
func (c *call) resent(key string) (Item, bool) {
	item, known := c.find(key)
	if known {
		item.Sends++
		c.books.put(item)
	}
	return item, known
}

// draft begins a charge or a refund, which is not in the books yet.
func (c *call) draft(reference string, amount int64, currency string) Item {
	return Item{
		Channel: c.channel, Protocol: c.protocol, Reference: reference, Status: pending, Amount: amount, Currency: currency,
		Sends: 1, CreatedAt: c.now().UnixMilli(), RequestID: c.header("X-Request-Id"), Traceparent: c.header("Traceparent"),
	}
}

// charge books an attempt to pay. It returns the state that the answer gives, which the books may be ahead of.
func (c *call) charge(item Item) (told Item, err error) {
	scenario, hosted := item.Scenario, item.details().Hosted
	switch scenario {
	case refuse, unfit, rateLimit, hang, timeout, charge502, garbage:
		c.mishap = scenario
	case slow:
		c.delay += slowBy
	}
	if err := c.turnedAway(); err != nil {
		return item, err
	}
	if c.books.isFull() {
		return item, errFull
	}
	if c.mishap == decline || c.mishap == fault {
		scenario = c.mishap
	}

	item.Status, item.Faulty, item.Unseen = pending, false, hosted
	told = item
	outcome, behind := succeeded, hosted // The answer is behind if the payer pays just after it is made.
	switch scenario {
	case decline, fault:
		outcome, item.Faulty = declined, scenario == fault
	case action:
		outcome = pending
	case late:
		outcome, item.Unseen = pending, false
	case paid, reorderedCallback, lostCallback, earlyCallback:
		behind = true
	case charge500:
		err = errBroken
	case timeout, charge502, garbage, duplicateCallback:
	default:
		if hosted {
			outcome = pending
		}
	}
	if c.expired(item) {
		outcome, behind = closed, hosted
	}

	item = c.settle(item, outcome)
	if outcome != pending {
		c.announce(event{item, item}, behind, 0)
	}
	if !behind {
		told = item
	}
	return told, err
}

// settle books an item's new status, with its time and fee.
func (c *call) settle(item Item, status string) Item {
	item.Status = status
	if status != pending {
		item.CompletedAt = c.now().UnixMilli()
	}
	if status == succeeded || status == declined {
		item.Unseen = false
	}
	if status == succeeded {
		item.Fee = c.terms[item.Channel].fee(&item)
	}
	c.books.put(item)
	return item
}

func (t Terms) fee(item *Item) int64 {
	if item.isRefund() {
		if item.Protocol == alipay || item.Protocol == wechat { // Only these give any back.
			return -t.FeeRate.Of(item.Amount)
		}
		return 0
	}
	fixed := t.FixedFee[item.Currency]
	finer := item.decimals() - money.Decimals(item.Currency)
	scale := int64(math.Pow10(max(finer, -finer)))
	if finer < 0 {
		return t.FeeRate.Of(item.Amount) + fixed/scale
	}
	return (t.FeeRate.Of(item.Amount/scale) + fixed) * scale
}

func (s *Server) expired(item Item) bool {
	return item.ExpiresAt != 0 && s.now().UnixMilli() >= item.ExpiresAt
}

// close makes an unpaid charge unpayable, and returns the state that the answer gives.
func (c *call) close(item Item) Item {
	if item.Scenario == late && item.Status == pending && !item.Unseen {
		charged := c.settle(item, succeeded)
		c.announce(event{charged, charged}, true, lateBy)
		item.Status = closed
		return item
	}
	item = c.settle(item, closed)
	c.announce(event{item, item}, false, 0)
	return item
}

// lapse closes a charge whose time is up, for the protocols in which that happens unasked.
func (c *call) lapse(item Item) Item {
	if item.Status == pending && c.expired(item) {
		return c.close(item)
	}
	return item
}

// refund books a refund of a charge, and returns the state that the answer gives.
func (c *call) refund(item, charge Item) (told Item, err error) {
	switch {
	case c.books.isFull():
		return item, errFull
	case charge.Status != succeeded || charge.isRefund():
		return item, errUnpaid
	case charge.Currency != item.Currency || item.Amount > charge.Amount-charge.Refunded:
		return item, errTooMuch
	}
	item.Refunds, item.Description = cmp.Or(charge.Reference, charge.ID), charge.Description
	outcome, comesBack := succeeded, charge.Scenario == refundFailsLate
	switch charge.Scenario {
	case refundDecline:
		outcome = declined
	case refundPending:
		outcome = pending
	case refundTimeout:
		c.mishap = timeout
	case refundFailsLate:
		outcome, charge.Scenario = declined, "" // Only the first refund, so that it can be tried again.
	}
	if outcome != declined {
		charge.Refunded += item.Amount
	}
	item = c.settle(item, outcome)
	c.books.put(charge)
	if comesBack {
		c.announce(event{item, charge}, true, lateBy)
		item.Status = succeeded
	} else if outcome != pending {
		c.announce(event{item, charge}, false, 0)
	}
	return item, nil
}

// askAfter returns a refund as a query finds it. One that is pending ends the first time that it is asked after.
func (c *call) askAfter(refund Item) Item {
	if refund.Status == pending {
		refund = c.settle(refund, succeeded)
		c.announce(event{refund, c.chargeOf(&refund)}, false, 0)
	}
	return refund
}

func (c *call) chargeOf(refund *Item) Item {
	charge, _ := c.find(cmp.Or(refund.details().Charge, refund.Refunds))
	return charge
}
