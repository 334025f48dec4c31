package channels

import (
	"errors"

	"tollgate/breaker"
)

// A Verdict is what one charge says of its channel.
type Verdict int

// The verdicts.
const (
	Took          Verdict = iota // It charged, or gave the payer something to pay.
	PayerDeclined                // No funds, a wrong card: the channel is working.
	TurnedAway                   // It could not be reached, or refused the call. Another channel can still take the payment.
	Lost                         // It failed in a way that costs the payment, or leaves its outcome unknown.
	Excused                      // The call says nothing of it, since the trouble was on our side.
)

// ErrBreakerOpen means that a charge was not sent, because the channel is failing.
var ErrBreakerOpen = errors.New("the channel's breaker is open")

// Charge sends a new charge within the channel's limits and its breaker, and learns from the result.
// With an error, which is ErrBreakerOpen or the limiter's, send has not been called.
func (c *Channel) Charge(need *Need, send func() Verdict) error {
	err := c.gate.Enter(c.Limits.waitFor(need.Method))
	if c.publishLoad(); err != nil { // At once, since a burst can fill a channel between ticks.
		return err
	}
	defer c.publishLoad()
	defer c.gate.Leave()
	if !c.breaker.Do(func() breaker.Result { return c.watch(need, send) }) {
		return ErrBreakerOpen
	}
	return nil
}

func (c *Channel) watch(need *Need, send func() Verdict) breaker.Result {
	cohort, began, verdict := c.health.begin(), c.pool.now(), Excused
	defer func() { c.health.end(cohort, verdict, c.pool.now().Sub(began)) }()
	switch verdict = send(); verdict {
	case Took:
		c.pool.habits.of(need).note(c.Name)
		return breaker.Healthy
	case PayerDeclined:
		return breaker.Healthy
	case Excused:
		return breaker.Ignored
	default:
		return breaker.Failed
	}
}

// Pace holds any other call to the channel's rate. Neither its breaker nor a crowd of hung charges stops those:
// they are how unknown outcomes get settled.
func (c *Channel) Pace() error {
	_, err := c.gate.Pace(c.Limits.Wait)
	return err
}

// HasRoom reports whether work that can wait may call the channel now, without taking what payments need.
func (c *Channel) HasRoom() bool { return c.gate.Load().Headroom > 0.5 }
