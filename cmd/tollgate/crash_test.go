package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tollgate/client"
	"tollgate/internal/testkit"
)

func TestOneKeyChargesOnceAcrossAKill(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	alice, r := s.as("alice"), order("card", "")
	var sends sync.WaitGroup
	answers, begin := make([]*client.Response, 50), make(chan struct{})
	for i := range answers {
		request := signed(t, alice, "POST /v1/payments", r.OrderNo, asJSON(r))
		sends.Go(func() {
			<-begin
			answers[i] = fetch(request, s.http)
		})
	}
	close(begin)
	sends.Wait()
	first, counts := parse[client.Payment](t, answers[0].Body), map[int]int{}
	for _, answer := range answers {
		counts[answer.Status]++
		equal(t, "the payment", parse[client.Payment](t, answer.Body).ID, first.ID)
	}
	equal(t, "statuses", fmt.Sprint(counts), "map[200:49 201:1]")
	overheard := signed(t, alice, "GET /v1/balances", "", "")
	equal(t, "a request", s.resend(overheard), "200")

	up.kill()
	s.up()
	equal(t, "its replay after the kill", s.resend(overheard), "409 replayed_nonce")
	equal(t, "the payment after the kill", pay(t, alice, r, client.Succeeded).ID, first.ID)
	equal(t, "sends to the channel", s.charges(t)[r.OrderNo][0].Sends, 1)
	s.settle([]*client.Payment{&first})
}

func TestAKillUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	var acknowledged []*client.Payment
	for range 2 {
		busy := s.startLoad(1)
		acknowledged = append(acknowledged, pay(t, s.as("alice"), order("quick", "timeout"), client.Processing))
		busy.await(30)
		up.kill()
		busy.stop()
		acknowledged, up = append(acknowledged, busy.acknowledged...), s.up()
	}
	s.settle(acknowledged)
}

func TestSIGTERMDrainsARequestInFlight(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	alice, r, result := s.as("alice"), order("quick", "timeout"), make(chan error, 1)
	alice.Attempts = 1
	go func() {
		_, err := alice.Pay(t.Context(), "k", r)
		result <- err
	}()
	testkit.Eventually(t, "the channel has the call", func() bool { return len(s.charges(t)) == 1 })
	up.stop()
	equal(t, "the call's error", <-result, nil)
}

func (s *site) reloads(result string) int {
	count := regexp.MustCompile(`tollgate_config_reloads_total\{result="` + result + `"\} (\d+)`).FindStringSubmatch(get(s.at.Load().Admin, "/metrics"))
	return must(strconv.Atoi(count[1]))
}

func TestReloadsUnderLoad(t *testing.T) {
	t.Parallel()
	s, up := upSite(t)
	alice, config := s.as("alice"), s.path("tollgate.yaml")
	for _, want := range []string{"404 not_found", "404 not_found", "429 rate_limited"} {
		expect(t, want, alice, "GET /v1/scarce/", "", "")
	}
	faults := [][2]string{
		{"routes:", "routes: ["},
		{"access_log", "acess_log"},
		{secret("app"), "weak"},
		{"access_log: 1", "max_nonces: 5000"},
		{"cell-0.db", "another.db"},
		{"link://127.0.0.1:0", "link://127.0.0.1:1"},
	}
	busy := s.startLoad(1)
	for i := range 100 {
		overheard := signed(t, alice, "GET /v1/balances", "", "")
		equal(t, "a request", s.resend(overheard), "200")
		text, result := strings.NewReplacer("100000/s", fmt.Sprint(100001+i, "/s"), "1/h", fmt.Sprint(1+i/2%2, "/h"), "viewer-", fmt.Sprint("viewer", i, "-")).Replace(s.config), "applied"
		if fault := faults[i/2%len(faults)]; i%2 == 1 { // None of it may apply, or the load would meet this limit.
			text, result = strings.NewReplacer(fault[0], fault[1], "100000/s", "1/h").Replace(s.config), "refused"
		}
		before, next := s.reloads(result), s.path(fmt.Sprint(i, ".yaml"))
		write(t, next, text)
		switch i / 2 {
		case 10:
			write(t, config, text)
		case 20:
			if err := os.Symlink(next, s.path("link")); err != nil {
				t.Fatal(err)
			}
			move(t, s.path("link"), config)
		default:
			move(t, next, config)
			up.signal(syscall.SIGHUP)
		}
		testkit.Eventually(t, fmt.Sprint("reload ", i, " is ", result), func() bool { return s.reloads(result) > before })
		equal(t, "its replay", s.resend(overheard), "409 replayed_nonce")
		expect(t, "429 rate_limited", alice, "GET /v1/scarce/", "", "")
	}
	busy.await(8)
	busy.stop()
	equal(t, "failures", fmt.Sprint(busy.failed), "[]")
	equal(t, "a token that was replaced", summary(s.admin(t, "viewer", "GET /cells", "")), "401 invalid_token")
	equal(t, "the last good config's token", summary(s.admin(t, "viewer98", "GET /cells", "")), "200")
	contains(t, get(s.at.Load().Admin, "/metrics"), "tollgate_config_stale 1")
	contains(t, up.log(), `limits.per_user from="100001/s burst 100001" to="100003/s burst 100003"`, "admin.operators[vera].token", "max_nonces cannot change while running")
}
