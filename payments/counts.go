package payments

import (
	"cmp"
	"fmt"

	"github.com/VictoriaMetrics/metrics"

	"tollgate/channels"
	"tollgate/payments/lifecycle"
)

// These count what has been committed, so a command that runs twice, or is taken back, is counted right.

// countOutcome counts a payment that has just ended. Its method is a channel's or balance, or it would not have been made.
func countOutcome(p *lifecycle.Payment) {
	outcome := string(p.Status)
	if p.Status == lifecycle.Failed && p.Reason == "channel_unavailable" {
		outcome = "unavailable"
	}
	count(`tollgate_payment_outcomes_total{merchant=%q,channel=%q,method=%q,outcome=%q}`, p.Merchant, p.Channel(), p.Method, outcome)
}

func countRefundOutcome(r *lifecycle.Refund, channel string) {
	count(`tollgate_refund_outcomes_total{merchant=%q,channel=%q,outcome=%q}`, r.Merchant, channel, r.Status)
}

// What a callback turns out to be.
const (
	callbackRefused      = "refused"   // It could not be verified.
	callbackUnrelated    = "unrelated" // It is about something that Tollgate does not follow.
	callbackUnsaved      = "unsaved"
	callbackUnmatched    = "unmatched"
	callbackNews         = "news"
	callbackConfirmation = "confirmation" // The second word on a success.
	callbackDuplicate    = "duplicate"    // Of a success that a callback had told, or that had its second word.
	callbackStale        = "stale"        // Any other that changes nothing.
)

var callbackResults = []string{
	callbackRefused, callbackUnrelated, callbackUnsaved, callbackUnmatched, callbackNews, callbackConfirmation, callbackDuplicate, callbackStale,
}

// A callbackWorth is what a callback has added and, if that is news or a confirmation, how long it took to come.
// It is zero for one that fits none of our records.
type callbackWorth struct {
	Result  string
	DelayMS int64
}

// worthOf judges a word that its subject has just observed, before it is weighed.
func (w *work) worthOf(s subject, word lifecycle.Word, change lifecycle.Change) callbackWorth {
	if word.Source != lifecycle.FromCallback || change.Mismatch != "" {
		return callbackWorth{}
	}
	if change.Event != "" {
		return callbackWorth{callbackNews, int64(w.now - s.createdAt())}
	}
	switch m := s.movement(w.Movements.Get); {
	case m == nil || word.Outcome != channels.Succeeded:
		return callbackWorth{Result: callbackStale}
	case m.HeardBy == "" || m.HeardBy == string(lifecycle.FromCallback):
		return callbackWorth{Result: callbackDuplicate}
	default:
		return callbackWorth{callbackConfirmation, int64(w.now - s.paidAt())}
	}
}

var callbackDelayBounds = []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}

func callbackCounter(channel, result string) *metrics.Counter {
	return metrics.GetOrCreateCounter(fmt.Sprintf(`tollgate_callbacks_total{channel=%q,result=%q}`, channel, result))
}

func (k callbackWorth) count(channel string) {
	if callbackCounter(channel, cmp.Or(k.Result, callbackUnmatched)).Inc(); k.Result == callbackNews || k.Result == callbackConfirmation {
		series := fmt.Sprintf(`tollgate_callback_delay_seconds{channel=%q,result=%q}`, channel, k.Result)
		metrics.GetOrCreatePrometheusHistogramExt(series, callbackDelayBounds).Update(float64(max(k.DelayMS, 0)) / 1000)
	}
}
