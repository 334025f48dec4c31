package channels

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
)

// What more than one protocol has in common.

// Yuan is the one currency of Alipay and WeChat Pay.
const Yuan = "CNY"

// China is the zone of their times and statements.
var China = clock.MustZone("Asia/Shanghai")

// InChina gives a channel their zone unless it has one, and refuses what they cannot take.
func (c *Config) InChina(at conf.Place) {
	c.Zone = cmp.Or(c.Zone, China)
	for _, currency := range c.Currencies {
		at.Require(currency == Yuan, "this protocol takes only %s; remove %s from the channel's currencies", Yuan, currency)
	}
	unit, listed := c.Units[Yuan]
	at.Require(!listed || unit.Decimals == 2, "this protocol counts in fen; give %s 2 decimals in the channel's units, or leave it out", Yuan)
}

// Title returns what the payer is shown as the thing bought, in at most so many bytes.
// It leaves out what the wallets reject, and what would be ambiguous in the text that Alipay signs.
func (c *Charge) Title(longest int) string {
	plain := func(text string) string {
		return strings.TrimSpace(strings.Map(func(r rune) rune {
			if unicode.IsControl(r) || r > 0xffff || strings.ContainsRune("/=&", r) {
				return ' '
			}
			return r
		}, text))
	}
	title := cmp.Or(plain(c.Description), plain(c.OrderNo), c.Reference)
	return strings.ToValidUTF8(title[:min(len(title), longest)], "")
}

// Unpaid is the word on a wallet's order that waits for its payer. A wallet's adapter gives the reference as the
// ChannelID beside each action, so a charge without one has lost the answer that held its action. Only another
// create gives one, and NotFound asks for that. Any other charge must keep the action that its payer may be looking at.
func (c *Charge) Unpaid(now time.Time) Outcome {
	if c.ChannelID == "" && clock.At(now) < c.ExpiresAt {
		return NotFound
	}
	return Pending
}

// Unusable is the Reason for an answer that cannot be read, or believed.
func Unusable(status int) string { return "unusable_answer_" + strconv.Itoa(status) }

const clockTolerance = 5 * time.Minute

// CheckFresh refuses a signed time, in Unix seconds, that is too far from now.
func CheckFresh(stamp string, now time.Time) error {
	if seconds, _ := strconv.ParseInt(stamp, 10, 64); now.Sub(time.Unix(seconds, 0)).Abs() >= clockTolerance {
		return fmt.Errorf("the signature was not made within %v of now", clockTolerance)
	}
	return nil
}

// After puts the messages of an earlier call of the same operation before this one's.
func (o Observation) After(earlier Observation) Observation {
	o.Sent, o.Received = slices.Concat(earlier.Sent, []byte("\n"), o.Sent), slices.Concat(earlier.Received, []byte("\n"), o.Received)
	if o.Outcome == NotSent || o.Outcome == Refused { // That is true only of the later call.
		o.Outcome = Unknown
	}
	return o
}
