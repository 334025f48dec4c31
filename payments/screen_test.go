package payments_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
	"tollgate/payments/risk"
	"tollgate/payments/store"
)

func (c *cell) setRisk(text string) {
	path, config := filepath.Join(c.t.TempDir(), "risk.yaml"), new(risk.Config)
	c.ok(os.WriteFile(path, []byte(text), 0o600))
	_, err := conf.Load(path, config, config.Check)
	c.ok(err)
	c.settings.Risk = config
	c.Apply(c.settings)
}

// movements is each way of moving money that the risk checks judge. Made twice by one caller, each is a repeat.
func (c *cell) movements() map[string]func(*payments.Caller, int64) error {
	paying := func(purpose lifecycle.Purpose, method string) func(*payments.Caller, int64) error {
		return func(caller *payments.Caller, amount int64) error {
			r := order(amount, method)
			r.OrderNo = caller.IdempotencyKey
			return errorOf(c.Pay(caller, purpose, r))
		}
	}
	return map[string]func(*payments.Caller, int64) error{
		"card": paying(lifecycle.ForOrder, "card"), "wallet": paying(lifecycle.ForOrder, "balance"), "topup": paying(lifecycle.ForTopup, "card"),
		"transfer": func(caller *payments.Caller, amount int64) error { return c.transfer(caller, "bob", amount) },
		"hold": func(caller *payments.Caller, amount int64) error {
			return c.hold(caller, caller.IdempotencyKey, amount)
		},
	}
}

func TestRiskComesAfterTheKeyAndBeforeTheMoney(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		const rules = `rules:
  - {name: large, when: amount >= 100, score: 60}
  - {name: huge, when: amount >= 1000, score: 30}
  - {name: third, when: 'count_in("1h") >= 3', score: 100}`
		for name, move := range c.movements() {
			c.setRisk("rules: []")
			c.topUp(name, 5000)
			c.advance(2 * time.Hour)
			c.setRisk(rules)
			calls := len(c.bank.items)

			blocked, challenged := as(name), as(name)
			equal(t, name+", huge", code(move(blocked, 1000)), "risk_blocked")
			refusal, _ := errors.AsType[*problem.Problem](move(challenged, 100))
			equal(t, name+", large", refusal.Code+" "+refusal.Challenge, `step_up_required Bearer error="insufficient_user_authentication", acr_values="mfa", max_age="300"`)
			c.wantBalance(name, 5000, 0)
			equal(t, "calls to the bank", len(c.bank.items), calls)

			challenged.Session = payments.Session{Token: "t", ACR: "mfa", AuthenticatedAt: clock.At(c.now())}
			for range 3 {
				equal(t, name+", stepped up under the same key, and repeated", code(move(challenged, 100)), "ok")
			}
			equal(t, name+", the second to be counted", code(move(as(name), 1)), "ok")
			equal(t, name+", the third", code(move(as(name), 1)), "risk_blocked")
			equal(t, name+", a repeat by now", code(move(challenged, 100)), "ok")
			c.setRisk("rules: []")
			equal(t, name+", blocked for good", code(move(blocked, 1000)), "risk_blocked")
		}

		refusals, err := c.RiskRefusals(store.Page{Limit: 100})
		c.ok(err)
		reasons := map[string]int{}
		for _, r := range refusals {
			reasons[fmt.Sprint(r.Risk.Outcome, r.Risk.Rules)]++
		}
		equal(t, "what operators see", reasons, map[string]int{"blocked[large huge]": 5, "step_up_required[large]": 5, "blocked[third]": 5})
	})
}

func TestRiskCountsExactlyInARush(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.setRisk(`rules: [{name: sum, when: 'sum_in("1m") > 50', score: 100}]`)
		instances := c.instances()
		equal(t, "results", together(30, func(i int) error {
			return errorOf(instances[i%2].Pay(as("ann"), lifecycle.ForOrder, order(10, "card")))
		}), map[string]int{"ok": 5, "risk_blocked": 25})
	})
}

func TestARefusedDeviceStaysNew(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.setRisk(`rules: [{name: device, when: new_device, score: 60}]`)
		var got []string
		for _, device := range []string{"phone", "phone", "laptop", "laptop", "", "phone"} {
			caller := as("ann")
			caller.Origin = payments.Origin{IP: "192.0.2.1", Device: device}
			got = append(got, code(errorOf(c.Pay(caller, lifecycle.ForOrder, order(1, "card")))))
		}
		equal(t, "results", fmt.Sprint(got), "[ok ok step_up_required step_up_required step_up_required ok]")
	})
}

func TestOutsideScorer(t *testing.T) {
	var answer atomic.Value
	var asked atomic.Int64
	const token = "scorer-0123456789abcdefghijklmnopqrstuvwxyz"
	scorer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1); answer.Load() == "" || r.Header.Get("Authorization") != "Bearer "+token {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
		fmt.Fprint(w, answer.Load())
	}))
	defer scorer.Close()

	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 5000)
		for name, move := range c.movements() {
			silenced := as("ann")
			for _, step := range []struct {
				caller                *payments.Caller
				amount                int64
				answer, timeout, want string
				asks                  int64
			}{
				{silenced, 1, "", "100ms", "unavailable", -1},
				{silenced, 1, "{}", "10s", "unavailable", 1},
				{silenced, 1, `{"score":12.5}`, "10s", "ok", 1},
				{silenced, 1, `{"score":100}`, "10s", "ok", 0},
				{as("ann"), 1, `{"score":81,"reasons":["mule ring"]}`, "10s", "risk_blocked", 1},
				{as("ann"), 100, `{"score":0}`, "10s", "step_up_required", 1},
			} {
				c.setRisk(fmt.Sprintf("rules: [{name: large, when: amount >= 100, score: 60}]\nscorer: {url: %q, token: %s, timeout: %s}", scorer.URL, token, step.timeout))
				answer.Store(step.answer)
				before := asked.Load()
				equal(t, name+" after "+step.answer, code(move(step.caller, step.amount)), step.want)
				if step.asks == 0 {
					equal(t, "questions about a repeat", asked.Load()-before, 0)
				}
			}
		}
	})
}
