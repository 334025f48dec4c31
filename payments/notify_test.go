package payments_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/testkit"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
	"tollgate/payments/notify"
	"tollgate/payments/store"
)

const (
	oldSecret = "whsec_b2xkIHNlY3JldCBmb3IgdGVzdHMgb25seSAwMTIzNDU="
	newSecret = "whsec_bmV3IHNlY3JldCBmb3IgdGVzdHMgb25seSA2Nzg5MDE="
)

// A receiver is one of shop's webhook endpoints.
type receiver struct {
	name, url, events string
	mu                sync.Mutex
	ids               []string
}

func newReceiver(t *testing.T, name string, answer http.HandlerFunc) *receiver {
	r := &receiver{name: name}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.ids = append(r.ids, request.Header.Get("Webhook-Id"))
		r.mu.Unlock()
		if answer != nil {
			answer(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// received returns the events' ids, sorted.
func (r *receiver) received() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.ids))
}

// notify delivers shop's events from this instance, until the test ends or the result is closed.
func (c *cell) notify(receivers ...*receiver) *notify.Notifier {
	text, path := "webhooks:\n", filepath.Join(c.t.TempDir(), "webhooks.yaml")
	for _, r := range receivers {
		text += fmt.Sprintf("- {name: %s, url: %q, secrets: [%s, %s], events: [%s], timeout: 1m, concurrency: 16}\n", r.name, r.url, oldSecret, newSecret, r.events)
	}
	c.ok(os.WriteFile(path, []byte(text), 0o600))
	var config struct {
		Webhooks []notify.EndpointConfig `yaml:"webhooks"`
	}
	_, err := conf.Load(path, &config, func(at conf.Place) { notify.CheckEndpoints(at.At("webhooks"), config.Webhooks) })
	c.ok(err)
	c.settings.Subscriptions["shop"] = nil
	for _, e := range config.Webhooks {
		c.settings.Subscriptions["shop"] = append(c.settings.Subscriptions["shop"], payments.Subscription{Endpoint: e.Name, Events: e.Events})
	}
	n := notify.New(c.books, quiet, c.now)
	n.Apply(map[string][]notify.EndpointConfig{"shop": config.Webhooks})
	c.t.Cleanup(n.Close)
	return n
}

func (c *cell) awaitDeliveries(condition string, want int) {
	c.t.Helper()
	db := c.sql()
	testkit.Eventually(c.t, fmt.Sprint(want, " deliveries have ", condition), func() bool { return c.count(db, "deliveries WHERE "+condition) == want })
}

// feed reads to the end in small pages.
func (c *cell) feed(caller *payments.Caller, cursor string) (ids []string, next string) {
	c.t.Helper()
	for page := (notify.FeedPage{HasMore: true}); page.HasMore; cursor = page.NextCursor {
		var err error
		page, err = notify.ReadFeed(c.Core, c.books, caller, cursor, 3)
		c.ok(err)
		equal(c.t, "the page is within its limit", len(page.Data) <= 3, true)
		for _, event := range page.Data {
			ids = append(ids, event.ID)
		}
	}
	return ids, cursor
}

// events returns the ids of shop's events, sorted.
func (c *cell) events() (ids []string) {
	records, err := c.books.EventsBetween("shop", "", "~", 10_000)
	c.ok(err)
	for _, record := range records {
		ids = append(ids, record.ID)
	}
	return ids
}

func TestOfficialLibraryVerifiesDeliveries(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		seen := make(chan string, 10)
		refunds := newReceiver(t, "refunds", nil)
		refunds.events = "refund.*"
		c.notify(refunds, newReceiver(t, "all", func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			for secret, valid := range map[string]bool{oldSecret: true, newSecret: true, "whsec_b3RoZXI=": false} {
				library, _ := webhooks.NewWebhook(secret)
				if err := library.Verify(body, r.Header); (err == nil) != valid {
					t.Errorf("under %s: got %v", secret, err)
				}
			}
			var event struct {
				ID, Type string
				Data     struct{ Amount, Version int }
			}
			if err := json.Unmarshal(body, &event); err != nil || event.ID != r.Header.Get("Webhook-Id") {
				t.Errorf("got %s, %v", body, err)
			}
			seen <- fmt.Sprint(event.Type, event.Data)
		}))
		c.ok(errorOf(c.Pay(&payments.Caller{Merchant: "rival", User: "ann", IdempotencyKey: "k"}, lifecycle.ForOrder, order(1, "card"))))
		c.ok(c.refund(as("ann"), c.pay("ann", 100), 40))
		c.awaitDeliveries("state = 'delivered'", 5)
		got := []string{<-seen, <-seen, <-seen}
		slices.Sort(got)
		equal(t, "events, with amount and version", got, []string{"payment.succeeded{100 2}", "refund.processing{40 1}", "refund.succeeded{40 2}"})
		equal(t, "events at the endpoint for refunds", len(refunds.received()), 2)
	})
}

func TestRetriesEndInADeadLetterThatCanBeResent(t *testing.T) {
	t.Parallel() // It spends its time waiting for the worker's next look.
	onEachDatabase(t, func(t *testing.T, c *cell) {
		var mended atomic.Bool
		r := newReceiver(t, "main", func(w http.ResponseWriter, _ *http.Request) {
			if !mended.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		c.notify(r)
		c.pay("ann", 100)
		db, began, attempts := c.sql(), c.now(), 0
		for due := c.millis.Load(); due != 0; {
			c.millis.Store(due)
			attempts++
			c.awaitDeliveries(fmt.Sprint("attempts = ", attempts), 1)
			c.ok(db.QueryRow("SELECT due_at FROM deliveries").Scan(&due))
			equal(t, "the next attempt waits", due == 0 || due > c.millis.Load(), true)
		}
		if days := c.now().Sub(began).Hours() / 24; days < 2.3 || days > 3.7 {
			t.Errorf("the retries took %.1f days", days)
		}
		dead, err := c.books.DeadLetters("shop", store.Page{Limit: 10})
		c.ok(err)
		equal(t, "dead letters", len(dead), 1)
		equal(t, "its result and attempts", []any{dead[0].Result, dead[0].Attempts}, []any{"500", 12})

		mended.Store(true)
		for _, want := range []int{1, 0} {
			result, err := c.Resend(operator, "shop", payments.ResendRequest{Dead: true})
			c.ok(err)
			equal(t, "queued", result.Queued, want)
		}
		c.awaitDeliveries("state = 'delivered'", 1)
		equal(t, "received", r.received(), slices.Repeat(c.events(), 13))
	})
}

func TestResendByEventAndByTime(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		var times []clock.Time
		for range 4 {
			c.advance(time.Hour)
			c.pay("ann", 100)
			times = append(times, clock.At(c.now()))
		}
		main, spare, events := newReceiver(t, "main", nil), newReceiver(t, "spare", nil), c.events()
		c.notify(main, spare)
		c.settings.Subscriptions["rival"] = []payments.Subscription{{Endpoint: "main"}}
		for _, tt := range []struct {
			name, merchant string
			request        payments.ResendRequest
			want           string
		}{
			{"one event", "shop", payments.ResendRequest{Event: events[0]}, "2 ok"},
			{"a span, to one endpoint", "shop", payments.ResendRequest{From: times[1], To: times[3], Endpoint: "main"}, "2 ok"},
			{"another merchant's event", "rival", payments.ResendRequest{Event: events[0]}, "0 not_found"},
			{"an endpoint that is not in the config", "shop", payments.ResendRequest{Event: events[0], Endpoint: "other"}, "0 not_found"},
			{"a span that runs backwards", "shop", payments.ResendRequest{From: times[3], To: times[1]}, "0 invalid_request"},
		} {
			result, err := c.Resend(operator, tt.merchant, tt.request)
			equal(t, tt.name, fmt.Sprint(result.Queued, " ", code(err)), tt.want)
		}
		c.awaitDeliveries("state = 'delivered'", 4)
		equal(t, "received", [][]string{main.received(), spare.received()}, [][]string{events[:3], events[:1]})
	})
}

func TestHungOrRedirectingEndpointAffectsNoOther(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		healthy, elsewhere := newReceiver(t, "healthy", nil), newReceiver(t, "elsewhere", nil)
		moved := newReceiver(t, "moved", http.RedirectHandler(elsewhere.url, http.StatusTemporaryRedirect).ServeHTTP)
		hung := newReceiver(t, "hung", func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
		c.notify(hung, moved, healthy)
		const count = 30 // More than an endpoint may have under way.
		for range count {
			c.pay("ann", 1)
		}
		c.awaitDeliveries("endpoint = 'healthy' AND state = 'delivered'", count)
		c.awaitDeliveries("endpoint = 'moved' AND state = 'pending' AND result = '307'", count)
		testkit.Eventually(t, "the hung endpoint has all that it may", func() bool { return len(hung.received()) == 16 })
		equal(t, "attempts that have ended at the hung endpoint", c.count(c.sql(), "deliveries WHERE endpoint = 'hung' AND attempts > 0"), 0)
		equal(t, "received where the redirect leads", elsewhere.received(), nil)
	})
}

func TestInstancesShareWebhooks(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		r, on := newReceiver(t, "main", nil), c.instances()
		notifiers := []*notify.Notifier{on[0].notify(r), on[1].notify(r)}
		together(200, func(i int) error {
			return errorOf(on[i%2].Pay(as(fmt.Sprint("user", i)), lifecycle.ForOrder, order(1, "card")))
		})
		c.awaitDeliveries("state = 'delivered'", 200)
		for _, n := range notifiers {
			n.Close()
		}
		equal(t, "received", r.received(), c.events())
	})
}

func TestDeliveryClaimedByAStuckWorkerIsSentLater(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		healthy := newReceiver(t, "main", nil)
		stuck := newReceiver(t, "main", func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
		first := c.notify(stuck)
		c.pay("ann", 1)
		testkit.Eventually(t, "it is claimed", func() bool { return len(stuck.received()) == 1 })
		first.Apply(nil)
		c.advance(2 * time.Minute)
		c.notify(healthy)
		c.awaitDeliveries("state = 'delivered'", 1)
		equal(t, "received", healthy.received(), c.events())
	})
}

func TestDeliveriesThatGetNoPlaceDoNotWaitOutTheirClaims(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		const events, places = 100, 16
		var answered atomic.Int64
		resumed := make(chan struct{})
		r := newReceiver(t, "main", func(http.ResponseWriter, *http.Request) {
			if answered.Add(1) > 2*places { // By now the worker is claiming ahead.
				select {
				case <-resumed:
				case <-t.Context().Done():
				}
			}
		})
		c.notify(r).Close()
		together(events, func(i int) error {
			return errorOf(c.Pay(as(fmt.Sprint("user", i)), lifecycle.ForOrder, order(1, "card")))
		})
		first := c.notify(r)
		testkit.Eventually(t, "every place is taken", func() bool { return len(r.received()) == 3*places })
		first.Apply(nil)
		close(resumed)
		first.Close()
		c.notify(r)
		c.awaitDeliveries("state = 'delivered'", events) // The clock stands still, so no claim runs out.
		equal(t, "received", r.received(), c.events())
	})
}

func TestFeedNeverSkipsOrRepeats(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		on, written := c.instances(), make(chan map[string]int, 1)
		go func() {
			written <- together(12, func(i int) (err error) {
				for n := range 20 {
					caller := as(fmt.Sprint("user", (i+n)%8))
					if n%4 == 0 {
						caller.Merchant = "rival"
					}
					err = errors.Join(err, errorOf(on[i%2].Pay(caller, lifecycle.ForOrder, order(1, "card"))))
				}
				return err
			})
		}()
		var all, some []string
		var cursor string
		for last := false; !last; all = append(all, some...) {
			last = len(written) > 0
			some, cursor = c.feed(as(""), cursor)
		}
		equal(t, "writers", <-written, map[string]int{"ok": 12})
		slices.Sort(all)
		equal(t, "events", all, c.events())

		_, err := c.QueryPayment(operator, c.pay("ann", 1).ID) // The operator's action is no event.
		c.ok(err)
		some, _ = c.feed(as(""), cursor)
		anns, _ := c.feed(as("ann"), "")
		equal(t, "new events", len(some), 1)
		equal(t, "one user's events", anns, some)

		damaged := []string{"!", cursor[:len(cursor)/2], cursor + "AAAA"}
		for i := range len(cursor) - 1 { // The last letter has spare bits.
			damaged = append(damaged, cursor[:i]+map[bool]string{true: "B", false: "A"}[cursor[i] == 'A']+cursor[i+1:])
		}
		for _, text := range damaged {
			_, err := notify.ReadFeed(c.Core, c.books, as(""), text, 3)
			equal(t, "cursor "+text, code(err), "invalid_request")
		}
		restored := newCell(t, filepath.Join(t.TempDir(), "older.db"))
		_, err = notify.ReadFeed(restored.Core, restored.books, as(""), cursor, 3)
		equal(t, "cursor that is ahead of the books", code(err), "invalid_request")
	})
}

func TestDeliveryOfAMissingEventFailsAlone(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		_, err := c.sql().Exec("INSERT INTO deliveries VALUES ('dlv_orphan', 0, 'evt_gone', 'shop', 'main', 'pending', 0, '', 1)")
		c.ok(err)
		r := newReceiver(t, "main", nil)
		c.notify(r)
		c.pay("ann", 1)
		c.awaitDeliveries("attempts = 1", 2)
		equal(t, "received", r.received(), c.events())
	})
}
