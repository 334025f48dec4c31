package conformance

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
)

const (
	succeeded = channels.Succeeded
	declined  = channels.Declined
	pending   = channels.Pending
	closed    = channels.Closed
	notFound  = channels.NotFound
	refused   = channels.Refused
	notSent   = channels.NotSent
	unknown   = channels.Unknown
	unrelated = channels.Unrelated
)

func TestAChargeIsTakenOnce(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		delayed := *c
		paidAs := r.pay(c).ChannelID
		for _, seen := range []channels.Observation{r.step(r.Query, c, succeeded), r.step(r.Close, c, succeeded)} {
			if seen.ChannelID != paidAs || len(seen.Received) == 0 {
				r.t.Errorf("it was paid as %s, and is now %s, with the record %q", paidAs, seen.ChannelID, seen.Received)
			}
		}
		if r.offline {
			r.finish(r.step(r.Pay, &delayed, pending).Action, "pay")
		} else if seen := r.step(r.Pay, &delayed, succeeded); !strings.Contains(string(seen.Sent), c.Reference) {
			r.t.Errorf("the record is %q", seen.Sent)
		}
		r.moved(c.Reference, c.Amount)
	})
}

func TestAQueryLeavesThePayersActionWorking(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("action")
		action := r.step(r.Pay, c, pending).Action
		r.visit(action)
		r.step(r.Query, c, pending)
		r.finish(action, "pay")
		r.step(r.Close, c, succeeded) // The payer has won the race.
		r.moved(c.Reference, c.Amount)
	})
}

func TestWhatIsClosedCannotBePaid(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("action")
		delayed := *c
		action := r.step(r.Pay, c, pending).Action
		r.visit(action)
		r.step(r.Close, c, closed)
		r.step(r.Close, c, closed)
		if !r.offline {
			r.step(r.Pay, &delayed, closed)
		}
		r.finish(action, "pay")
		r.step(r.Query, c, closed)
		r.moved(c.Reference, 0)
	})
}

func TestAskingChargesNothing(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		delayed := *c
		r.step(r.Query, c, notFound, pending) // A Checkout Session is made by asking after it.
		if r.step(r.Close, c, closed, notFound).Outcome == closed {
			r.step(r.Pay, &delayed, closed)
		}
		r.moved(c.Reference, 0)
	})
}

func TestADeclineIsFinal(t *testing.T) {
	each(t, func(r *rig) {
		for scenario, faulty := range map[string]bool{"decline": false, "fault": true} {
			c := r.charge(scenario)
			delayed := *c
			if seen := r.step(r.Pay, c, declined); seen.Faulty != faulty || seen.Reason == "" {
				r.t.Errorf("%s: faulty is %t, for the reason %q", scenario, seen.Faulty, seen.Reason)
			}
			r.step(r.Query, c, declined, closed)
			r.step(r.Close, c, declined, closed)
			r.step(r.Pay, &delayed, declined)
		}
		c := r.charge("action")
		action := r.step(r.Pay, c, pending).Action
		r.finish(action, "decline")
		r.step(r.Query, c, declined)
		r.finish(action, "pay")
		r.moved(c.Reference, 0)
	}, "generic", "stripe intent")
}

func TestASendThatDidNothingSaysSo(t *testing.T) {
	each(t, func(r *rig) {
		if r.offline {
			return
		}
		for _, scenario := range []string{"refuse", "rate_limit"} {
			c := r.charge(scenario)
			r.step(r.Pay, c, refused)
			r.moved(c.Reference, 0)
		}
		r.wire.Close()
		unconnected, _ := r.another()
		r.step(unconnected.Pay, r.charge(""), notSent)
	})
}

func TestOnlyTheChannelsOwnRefusalsCountAgainstIt(t *testing.T) {
	each(t, func(r *rig) {
		if r.offline {
			return
		}
		for scenario, want := range map[string]channels.Verdict{"unfit": channels.Excused, "refuse": channels.TurnedAway, "rate_limit": channels.TurnedAway} {
			r.judged(r.step(r.Pay, r.charge(scenario), refused), want)
		}
		if r.name != "generic" {
			expired := r.charge("")
			expired.ExpiresAt = expired.CreatedAt.Add(-time.Second)
			r.judged(r.step(r.Pay, expired, refused), channels.Excused)
		}
	})
}

// mishaps are the ways to lose an answer after the channel has acted. Giving up stands for the caller's timeout.
func mishaps(giveUp func()) map[string]meddler {
	return map[string]meddler{
		"hang": func(_ http.ResponseWriter, r *http.Request, pass func() *httptest.ResponseRecorder) {
			pass()
			giveUp()
			<-r.Context().Done()
		},
		"cut": func(w http.ResponseWriter, r *http.Request, pass func() *httptest.ResponseRecorder) {
			pass()
			dropped(w, r, pass)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request, pass func() *httptest.ResponseRecorder) {
			pass()
			http.Redirect(w, r, r.URL.RequestURI(), http.StatusTemporaryRedirect)
		},
		"5xx with the real body": func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
			answer := pass()
			answer.Code = http.StatusServiceUnavailable
			relay(w, answer)
		},
		"error page that quotes the call": func(w http.ResponseWriter, r *http.Request, pass func() *httptest.ResponseRecorder) {
			body, _ := io.ReadAll(r.Body)
			says(http.StatusBadRequest, fmt.Sprintf("cannot read %s from %s", body, r.Header.Get("Authorization")))(w, r, pass)
		},
		"502":           badGateway,
		"garbage":       says(http.StatusOK, "{\"status\":\"succ\x00\xff<html>"),
		"empty object":  says(http.StatusOK, "{}"),
		"null":          says(http.StatusOK, "null"),
		"bare 204":      says(http.StatusNoContent, ""),
		"a proxy's 404": says(http.StatusNotFound, "no such page"),
		"a proxy's 429": says(http.StatusTooManyRequests, `{"status":429,"error":{"message":"slow down"}}`),
	}
}

// losing runs a test with each mishap. Its lose makes a call whose answers are lost, and checks that none is sent twice.
func (r *rig) losing(path string, test func(lose func(func(context.Context)))) {
	for name := range mishaps(nil) {
		r.t.Log(name)
		test(func(call func(context.Context)) {
			ctx, giveUp := context.WithCancel(r.t.Context())
			defer giveUp()
			var sent sync.Map
			r.meddling(on(path, func(w http.ResponseWriter, request *http.Request, pass func() *httptest.ResponseRecorder) {
				// net/http may repeat a GET on a connection that dies.
				if _, again := sent.LoadOrStore(request.URL.Path, true); again && request.Method != http.MethodGet {
					r.t.Errorf("%s was sent twice", request.URL.Path)
				}
				mishaps(giveUp)[name](w, request, pass)
			}), func() { call(ctx) })
		})
	}
}

func TestALostCreateIsRecovered(t *testing.T) {
	each(t, func(r *rig) {
		if r.offline {
			return
		}
		r.pay(r.charge("")) // Any keys have now been downloaded.
		charging := map[string]string{"stripe intent": "/confirm"}[r.name]
		r.losing(charging, func(lose func(func(context.Context))) {
			for _, scenario := range []string{"", "action"} {
				c := r.charge(scenario)
				lose(func(ctx context.Context) { r.want(r.Pay(ctx, c), unknown) })
				seen := r.step(r.Query, c, succeeded, pending, notFound)
				if seen.Outcome == notFound {
					seen = r.step(r.Pay, c, pending)
				}
				if seen.Outcome == pending {
					r.finish(seen.Action, "pay")
				}
				r.step(r.Query, c, succeeded)
				r.moved(c.Reference, c.Amount)
			}
		})
	})
}

func TestWhatWasPaidUnheardIsNotClosed(t *testing.T) {
	each(t, func(r *rig) {
		if r.offline {
			return
		}
		for _, scenario := range []string{"timeout", "charge_502", "garbage"} {
			c := r.charge(scenario)
			ctx, giveUp := context.WithCancel(r.t.Context())
			go func() {
				for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
					for _, item := range r.sim.Books() {
						if scenario == "timeout" && item.Reference == c.Reference && item.Status == "succeeded" {
							giveUp()
						}
					}
				}
			}()
			r.want(r.Pay(ctx, c), unknown)
			giveUp()
			r.step(r.Close, c, succeeded)
			r.moved(c.Reference, c.Amount)
		}
	})
}

func TestOtherLostAnswersAreUnknown(t *testing.T) {
	each(t, func(r *rig) {
		c := r.pay(r.charge(""))
		r.losing("", func(lose func(func(context.Context))) {
			refund := r.refund(c, 10)
			lose(func(ctx context.Context) { r.want(r.Query(ctx, c), unknown) })
			lose(func(ctx context.Context) { r.want(r.Close(ctx, c), unknown) })
			lose(func(ctx context.Context) { r.want(r.Refund(ctx, refund), unknown) })
			lose(func(ctx context.Context) { r.want(r.QueryRefund(ctx, refund), unknown) })
			r.want(r.QueryRefund(r.t.Context(), refund), succeeded)
			r.moved(refund.Reference, 10)
		})
	})
}

func TestRefunds(t *testing.T) {
	each(t, func(r *rig) {
		c, ctx := r.pay(r.charge("")), r.t.Context()
		for _, amount := range []int64{990, 1000} { // The second is not the running total, and leaves nothing.
			refund := r.refund(c, amount)
			r.want(r.QueryRefund(ctx, refund), notFound)
			for _, seen := range []channels.Observation{
				r.want(r.Refund(ctx, refund), succeeded, pending), r.want(r.QueryRefund(ctx, refund), succeeded), r.want(r.Refund(ctx, refund), succeeded, pending),
			} {
				if seen.Reference != refund.Reference || seen.Amount != 0 && (seen.Amount != amount || seen.Currency != c.Currency) {
					r.t.Errorf("a refund of %d gave %d %s under %s", amount, seen.Amount, seen.Currency, seen.Reference)
				}
				refund.ChannelID = seen.ChannelID
			}
			r.want(r.QueryRefund(ctx, refund), succeeded)
			r.moved(refund.Reference, amount)
			r.step(r.Query, c, succeeded)
			r.step(r.Close, c, succeeded)
		}
		r.want(r.Refund(ctx, r.refund(c, 1)), refused, declined)

		slow := r.refund(r.pay(r.charge("refund_pending")), 100)
		r.want(r.Refund(ctx, slow), pending)
		r.want(r.QueryRefund(ctx, slow), succeeded)

		failing := r.refund(r.pay(r.charge("refund_decline")), 100)
		r.want(r.Refund(ctx, failing), refused, declined)
		r.moved(failing.Reference, 0)
	})
}

func TestARefundThatComesBackIsHeard(t *testing.T) {
	each(t, func(r *rig) {
		refund := r.refund(r.pay(r.charge("refund_fails_late")), 100)
		r.want(r.Refund(r.t.Context(), refund), succeeded, pending)
		r.hear(refund.Reference, declined)
		r.want(r.QueryRefund(r.t.Context(), refund), declined)
	}, "generic", "stripe", "wechat")
}

func TestCallbacks(t *testing.T) {
	each(t, func(r *rig) {
		c := r.pay(r.charge("action"))
		seen, good := r.hear(c.Reference, succeeded)
		if seen.Amount != c.Amount || seen.Currency != c.Currency || seen.ChannelID != c.ChannelID {
			r.t.Errorf("got %d %s under %s, want %d %s under %s", seen.Amount, seen.Currency, seen.ChannelID, c.Amount, c.Currency, c.ChannelID)
		}
		now := clock.At(time.Now())
		rejects := func(what string, by channels.Adapter, n notice, at clock.Time) {
			if seen, _, err := by.Callback(n.header, n.body, at); err == nil {
				r.t.Errorf("%s: got %s", what, seen.Outcome)
			}
		}
		changed := strings.NewReplacer("1990", "1991", "19.90", "19.91", "TRANSACTION", "REFUND").Replace(string(good.body))
		rejects("the body was changed", r, notice{good.header, []byte(changed)}, now)
		rejects("the signature is missing", r, notice{http.Header{}, bytes.Replace(good.body, []byte("sign="), []byte("sigh="), 1)}, now)
		rejects("it is empty", r, notice{}, now)
		stranger, _ := r.another("$keys/platform", otherKeys+"/platform", "$secret", "x"+secret, "$short", "x"+secret[:31])
		rejects("it is under another key", stranger, good, now)
		if r.ageless {
			return
		}
		rejects("it is old", r, good, now.Add(10*time.Minute))
		rejects("it is from the future", r, good, now.Add(-10*time.Minute))
		restamped, later := http.Header{}, now.Add(time.Hour)
		for name := range good.header {
			restamped.Set(name, unixTime.ReplaceAllString(good.header.Get(name), fmt.Sprint(later.Std().Unix())))
		}
		rejects("its time was changed", r, notice{restamped, good.body}, later)
	})
}

var unixTime = regexp.MustCompile(`\b\d{10}\b`)

func TestStatements(t *testing.T) {
	each(t, func(r *rig) {
		days := []time.Time{r.today()}
		c, ctx := r.pay(r.charge("")), r.t.Context()
		refund := r.refund(c, 705)
		r.want(r.Refund(ctx, refund), succeeded, pending)
		var text string
		for _, day := range append(days, r.today()) { // Midnight may have passed.
			var file bytes.Buffer
			must(r.t, r.Statement(ctx, day, &file))
			text += unzipped(r.t, file.Bytes())
		}
		for _, part := range []string{c.Reference, c.ChannelID, "19.90", refund.Reference, "7.05"} {
			if !strings.Contains(text, part) {
				r.t.Errorf("%s is not in the statement:\n%s", part, text)
			}
		}
		must(r.t, r.Statement(ctx, days[0].AddDate(0, 0, -3), io.Discard))
		if err := r.Statement(ctx, days[0].AddDate(0, 0, 3), io.Discard); !errors.Is(err, channels.ErrNoStatementYet) {
			r.t.Errorf("a day to come gave %v", err)
		}
		r.meddling(badGateway, func() {
			if err := r.Statement(ctx, days[0], io.Discard); err == nil || errors.Is(err, channels.ErrNoStatementYet) {
				r.t.Errorf("a 502 gave %v", err)
			}
		})
	})
}

// unzipped returns the text of all that is in a zip, or of a file that is none.
func unzipped(t *testing.T, file []byte) string {
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return string(file)
	}
	var text strings.Builder
	for _, entry := range archive.File {
		content, err := entry.Open()
		must(t, err)
		_, err = io.Copy(&text, content)
		must(t, err)
	}
	return text.String()
}

func TestTheAmountThatTheChannelReceives(t *testing.T) {
	each(t, func(r *rig) {
		for _, tt := range []struct {
			currency      string
			ours, receive int64
		}{{"CNY", 1, 1}, {"CNY", 123405, 123405}, {"USD", 1999, 1999}, {"JPY", 500, 500}, {"KWD", 5120, 5120}} {
			if r.isWallet() && tt.currency != "CNY" || strings.HasPrefix(r.name, "stripe") && tt.ours == 1 {
				continue
			}
			c := r.charge("")
			c.Currency = tt.currency
			c.Amount, _ = r.config.Units.ToChannel(tt.ours, tt.currency)
			refund := r.refund(r.pay(c), c.Amount)
			r.want(r.Refund(r.t.Context(), refund), succeeded, pending)
			r.moved(c.Reference, tt.receive)
			r.moved(refund.Reference, tt.receive)
			for _, item := range r.sim.Books() {
				if item.Reference == c.Reference && item.Currency != tt.currency {
					r.t.Errorf("%s arrived as %s", tt.currency, item.Currency)
				}
			}
		}
	})
}
