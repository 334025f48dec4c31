package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/link"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/limiter"
	"tollgate/payments"
	"tollgate/payments/cases"
	"tollgate/payments/reconcile"
	"tollgate/router"
)

// An Overview is what is wrong now, and what is unfinished.
type Overview struct {
	Troubles []Trouble         `json:"troubles"` // The urgent first.
	Backlog  *payments.Backlog `json:"backlog"`  // Null with no Tollgate cell, or if one did not answer.
}

// A Trouble is one thing that an operator should know.
type Trouble struct {
	Urgent bool   `json:"urgent"` // Payments or money are at risk now.
	Topic  string `json:"topic"`  // cells, channels, payments, webhooks, reconciliation or config.
	Text   string `json:"text"`
}

const (
	// overviewPatience keeps what hangs from hiding the rest.
	overviewPatience = 3 * time.Second
	// Nearly every unknown outcome, and webhook, is settled sooner than this.
	overdue, longOverdue = time.Minute, 5 * time.Minute
)

// A report is one part of an overview, as it is being written.
type report struct {
	Overview
	topic string
	now   clock.Time
}

func (r *report) add(urgent bool, format string, args ...any) {
	r.Troubles = append(r.Troubles, Trouble{urgent, r.topic, fmt.Sprintf(format, args...)})
}

func (r *report) age(since clock.Time) time.Duration {
	return r.now.Std().Sub(since.Std()).Round(time.Second)
}

var checks = []struct {
	topic, what string
	ofBooks     bool
	run         func(*Server, *report) error
}{
	{"cells", "this process", false, (*Server).checkProcess},
	{"cells", "the cells", true, (*Server).checkCells},
	{"channels", "the channels", false, (*Server).checkChannels},
	{"payments", "unfinished payments and webhooks", true, (*Server).checkBacklog},
	{"reconciliation", "cases and statements", true, (*Server).checkReconciliation},
	{"config", "the config", false, (*Server).checkConfig},
}

func (s *Server) showOverview(*http.Request, Operator) (any, error) {
	reports := make([]chan *report, len(checks))
	for i, check := range checks {
		reports[i] = make(chan *report, 1)
		go func() {
			r := &report{topic: check.topic, now: clock.At(time.Now())}
			if !check.ofBooks || len(s.process.Cells.Cells()) > 0 {
				if err := check.run(s, r); err != nil {
					r.add(true, "Cannot check %s: %s", check.what, s.explain(err).Detail)
				}
			}
			reports[i] <- r
		}()
	}
	var all Overview
	deadline := time.Now().Add(overviewPatience)
	for i, check := range checks {
		select {
		case r := <-reports[i]:
			all.Troubles, all.Backlog = append(all.Troubles, r.Troubles...), cmp.Or(all.Backlog, r.Backlog)
		case <-time.After(max(time.Until(deadline), time.Millisecond)):
			all.Troubles = append(all.Troubles, Trouble{true, check.topic, fmt.Sprintf("Cannot check %s: no answer in %v", check.what, overviewPatience)})
		}
	}
	calm := slices.DeleteFunc(slices.Clone(all.Troubles), func(t Trouble) bool { return t.Urgent })
	all.Troubles = append(slices.DeleteFunc(all.Troubles, func(t Trouble) bool { return !t.Urgent }), calm...)
	return all, nil
}

func (s *Server) checkProcess(r *report) error {
	if err := s.process.Ready(); err != nil {
		r.add(true, "This process is not ready: %v", err)
	}
	if redis := s.process.Redis; redis != nil && !redis.Up() {
		r.add(true, "Redis does not answer, so each process keeps its own nonces and its share of the limits")
	}
	if s.process.Gateway == nil {
		return nil
	}
	load := s.load()
	if load.NonCoreOff {
		r.add(false, "An operator has turned the non-core routes off")
	}
	for _, cell := range load.Cells {
		if cell.Load >= limiter.ThrottleAt {
			r.add(cell.Load >= limiter.CoreOnlyAt, "%s is at %.0f%% of its capacity", cell.Name, 100*cell.Load)
		}
		for _, i := range cell.Instances {
			if i.Condition != router.Healthy {
				r.add(i.Weight == 0 && !i.Canary, "%s: its instance %s is %s", cell.Name, i.Address, strings.TrimSuffix(string(i.Condition)+": "+i.Reason, ": "))
			}
		}
	}
	rollouts := Rollouts(s.process.Controls.Now())
	for _, cell := range s.process.Gateway.Table().Cells {
		if rollout := rollouts[cell.Name]; rollout.Stage == router.RolledBack && rollout.IsFor(cell.CellConfig) {
			r.add(false, "The canary of %s was rolled back: %s", cell.Name, rollout.Reason)
		}
	}
	return nil
}

func (s *Server) checkCells(r *report) error {
	for _, line := range cluster.Summarise(s.process.Cells.Refresh()).Trouble() {
		r.add(true, "%s", line)
	}
	return nil
}

func (s *Server) checkChannels(r *report) error {
	// Each channel gets one line for each fault, however many cells see it.
	said := map[[2]string]bool{}
	for _, view := range s.channelViews() {
		for _, c := range view.Channels {
			say := func(urgent bool, format string, args ...any) {
				if key := [2]string{c.Name, format}; !said[key] {
					said[key] = true
					r.add(urgent, "%s %s", c.Name, fmt.Sprintf(format, args...))
				}
			}
			switch {
			case c.Drain != nil:
				say(false, "is drained for %v more: %s", -r.age(c.Drain.Until), c.Drain.Reason)
				if methods := view.OnlyAt(c); methods != nil {
					say(true, "is drained and no other channel takes %s, so those payments are refused", strings.Join(methods, " or "))
				}
			case c.Maintenance:
				say(false, "is in its maintenance window")
			case c.Breaker != "closed":
				say(true, "has been failing, so its breaker is %s", c.Breaker)
			case c.Failing():
				say(c.Success < 0.5, "is failing or hanging on about %.0f%% of its charges", 100*(1-c.Success))
			case c.Headroom < 0.1:
				say(false, "is at its limit, with %d calls under way and %d waiting", c.Inside, c.Queued)
			}
		}
	}
	return nil
}

func (s *Server) checkBacklog(r *report) error {
	b, err := read[*payments.Backlog](s.process.Cells.ToAny, "/backlog")
	if r.Backlog = b; err != nil {
		return err
	}
	for i, pile := range []payments.Pile{b.Payments, b.Refunds, b.Transfers} {
		if age := r.age(pile.Oldest); pile.Count > 0 && age > overdue {
			r.add(age > longOverdue, "%s with no outcome yet: %d, worth %s; the oldest began %v ago", []string{"Payments", "Refunds", "Transfers"}[i], pile.Count, Worth(pile.Value), age)
		}
	}
	if len(b.Surplus) > 0 {
		r.add(false, "%s came too late for its payments, and is yet to be returned", Worth(b.Surplus))
	}
	r.topic = "webhooks"
	for _, merchant := range slices.Sorted(maps.Keys(b.Webhooks)) {
		if pile := b.Webhooks[merchant]; r.age(pile.Oldest) > overdue {
			r.add(false, "Webhooks waiting for %s: %d, the oldest for %v", merchant, pile.Count, r.age(pile.Oldest))
		}
	}
	for _, merchant := range slices.Sorted(maps.Keys(b.DeadLetters)) {
		r.add(false, "Webhooks for %s whose retries have run out: %d", merchant, b.DeadLetters[merchant].Count)
	}
	return nil
}

// Worth writes amounts of several currencies for people.
func Worth(amounts payments.Amounts) string {
	var parts []string
	for _, currency := range slices.Sorted(maps.Keys(amounts)) {
		parts = append(parts, money.Text(amounts[currency], currency))
	}
	return strings.Join(parts, " + ")
}

func (s *Server) checkReconciliation(r *report) error {
	for _, kind := range []struct {
		query, text string
		urgent      bool
	}{
		{"priority=P0", "Open cases with money at stake (P0)", true},
		{"priority=P1", "Open cases whose status is in doubt (P1)", false},
		{"state=proposed", "Proposals waiting for a second person", false},
	} {
		found, err := read[List[*cases.Case]](s.process.Cells.ToAny, "/cases?"+kind.query)
		if err != nil {
			return err
		} else if count := fmt.Sprint(len(found.Data)); found.NextCursor != "" {
			r.add(kind.urgent, "%s: over %s", kind.text, count)
		} else if count != "0" {
			r.add(kind.urgent, "%s: %s", kind.text, count)
		}
	}
	toHome := func(request link.Request) (link.Reply, error) { return s.process.Cells.ToOwner(router.Home, request) }
	runs, err := read[List[reconcile.Run]](toHome, "/books/statements")
	missing := map[string][]string{}
	for _, run := range runs.Data {
		if run.Missing {
			missing[run.Channel] = append(missing[run.Channel], run.Day)
		}
	}
	for _, channel := range slices.Sorted(maps.Keys(missing)) {
		r.add(false, "Statements missing from %s: %d, the latest for %s", channel, len(missing[channel]), missing[channel][0])
	}
	return err
}

func (s *Server) checkConfig(r *report) error {
	for _, c := range s.configs() {
		if c.Stale {
			r.add(false, "The config file has changed, and was refused by %s: %s", strings.Join(c.Parts, ", "), c.Refusal)
		}
	}
	return nil
}

// read asks a cell for something that is to be looked into, not passed on.
func read[T any](send func(link.Request) (link.Reply, error), target string) (result T, err error) {
	reply, err := send(link.Request{Method: []byte(http.MethodGet), Target: []byte(target)})
	if err != nil {
		return result, err
	} else if reply.Status != http.StatusOK {
		return result, problem.In(reply.Body)
	}
	return result, json.Unmarshal(reply.Body, &result)
}
