package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	pick "math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/client"
	"tollgate/internal/throwaway"
)

// Hang shows what a channel with 15% of the traffic does to the rest by hanging, in the core and at the edge.
type Hang struct{ Options }

const (
	hangRate = 500
	// Every channel answers in 40 to 60 ms, like a quick real one.
	hangLatencyMS, hangJitterMS = 40, 20
)

const hangConfig = `gateway: {listen: "$gateway", routes: [{path: /v1/$routed}]}
admin: {listen: "$admin"}
merchants: [{id: shop, keys: [{id: shop, secret: $secret-shop, server: true, scopes: [payments:write]}]}]
link: {secret: $secret-link}
encryption: {master_keys: [$secret-master]}
audit: {signing_key: $secret-audit}
simulator: {listen: "$simulator", secret: $secret-sim}
routing: {splits: [{channel: shaky, share: 15%}]}
drain: {delay: 0s, timeout: 1s}
`

// Run plays rounds of calm and then a hang, each on a new process. The hang outlasts the read timeout,
// so it covers both the calls piling up and the breaker opening.
func (h *Hang) Run(ctx context.Context) (results Results, err error) {
	rounds, phase := 5, 8*time.Second
	if h.Quick {
		rounds, phase = 1, 6*time.Second
	}
	for _, place := range []string{"core", "edge"} {
		if !h.wants(place) {
			continue
		}
		var calm, hung []float64
		var total [2]hangTally
		for round := range rounds {
			fmt.Fprintf(h.Progress, "%s, round %d\n", place, round+1)
			tallies, err := h.round(ctx, place == "edge", phase)
			if err != nil {
				return results, err
			}
			for i, t := range tallies {
				total[i].others, total[i].paid, total[i].shaky = total[i].others+t.others, total[i].paid+t.paid, total[i].shaky+t.shaky
			}
			calm, hung = append(calm, tallies[0].p99()), append(hung, tallies[1].p99())
		}
		results.report(place+": share of the channel that hangs, while calm, %", 100*total[0].shaky/(total[0].shaky+total[0].others))
		results.report(place+": payments caught by the hang, per round", total[1].shaky/float64(rounds))
		results.atLeast(place+": others' success rate, hang / calm", total[1].paid/total[1].others/(total[0].paid/total[0].others), 1)
		results.report(place+": others' p99 while calm, ms", median(calm))
		results.report(place+": others' p99 during the hang, ms", median(hung))
		results.under(place+": others' p99, hang / calm", medianRatio(hung, calm), 1.2)
	}
	return results, nil
}

// A hangTally is one phase. A payment counts as another channel's unless it is known to have gone to the shaky one.
type hangTally struct {
	shaky, others, paid float64
	latencies           []float64
}

func (t *hangTally) p99() float64 {
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)*99/100]
}

func (h *Hang) round(ctx context.Context, atEdge bool, phase time.Duration) (tallies [2]hangTally, err error) {
	dir, err := os.MkdirTemp("", "tollgate-bench-")
	if err != nil {
		return tallies, err
	}
	defer os.RemoveAll(dir)
	at, err := throwaway.Addresses(3)
	if err != nil {
		return tallies, err
	}
	values := map[string]string{"gateway": at[0], "admin": at[1], "simulator": at[2], "secret": rand.Text() + rand.Text()}
	config, command := hangConfig+"channels:\n", []string{h.Program, "up", "--dir", dir}
	var hanging atomic.Bool
	for _, name := range []string{"shaky", "first", "second"} {
		section := `generic: {url: "http://$simulator/` + name + `", secret: $secret-sim}`
		if atEdge {
			listener, err := serveChannel(func() bool { return name == "shaky" && hanging.Load() })
			if err != nil {
				return tallies, err
			}
			defer listener.Close()
			section = `http: {url: "http://` + listener.Addr().String() + `"}`
		}
		config += "  - {name: " + name + ", methods: [card], currencies: [USD], " + section + "}\n"
	}
	path := filepath.Join(dir, "tollgate.yaml")
	if atEdge {
		values["routed"], command = ", channels: [shaky, first, second]", []string{h.Program, "gateway", "--config", path}
	} else {
		config += `cells: [{name: cell-0, instances: ["link://127.0.0.1:0"], database: cell-0.db}]`
	}
	if err := os.WriteFile(path, []byte(os.Expand(config, func(name string) string { return values[name] })), 0o600); err != nil {
		return tallies, err
	}
	server, err := startChild(pinned(ctx, "", command...), dir, command[1], at[1])
	if err != nil {
		return tallies, err
	}
	defer server.stop()
	if err := awaitStart(at[1]); err != nil {
		return tallies, err
	}

	setHang := func(channel string, share int) error {
		if hanging.Store(share > 0); atEdge {
			return nil
		}
		faults := fmt.Sprintf(`{"latency_ms":%d,"jitter_ms":%d,"hang":%d}`, hangLatencyMS, hangJitterMS, share)
		request, _ := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+at[2]+"/"+channel+"/faults", strings.NewReader(faults))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	if err := cmp.Or(setHang("first", 0), setHang("second", 0), setHang("shaky", 0)); err != nil {
		return tallies, err
	}
	merchant := client.New("http://"+at[0], "shop", values["secret"]+"-shop")
	merchant.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4096}, Timeout: 20 * time.Second}
	defer merchant.HTTP.CloseIdleConnections()
	offer(ctx, merchant, 2*time.Second) // Opens the connections.
	tallies[0] = offer(ctx, merchant, phase)
	err = setHang("shaky", 1)
	tallies[1] = offer(ctx, merchant, phase)
	return tallies, cmp.Or(err, ctx.Err())
}

// serveChannel stands in for a team's own service in front of one provider.
func serveChannel(hangs func() bool) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		_ = (&http.Server{ReadTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); hangs() {
				<-r.Context().Done()
			}
			time.Sleep(hangLatencyMS*time.Millisecond + pick.N(hangJitterMS*time.Millisecond))
			_, _ = w.Write(stubBody)
		})}).Serve(listener)
	}()
	return listener, nil
}

// offer sends payments at a steady rate, however slow the answers, and times each from when it was due.
func offer(ctx context.Context, merchant *client.Client, duration time.Duration) (t hangTally) {
	var mu sync.Mutex
	var sending sync.WaitGroup
	for n, began := 0, time.Now(); n < int(hangRate*duration.Seconds()) && ctx.Err() == nil; n++ {
		due := began.Add(time.Duration(n) * time.Second / hangRate)
		time.Sleep(time.Until(due))
		sending.Go(func() {
			channel, paid := payOnce(ctx, merchant.As("user-"+strconv.Itoa(n), ""))
			took := time.Since(due)
			mu.Lock()
			defer mu.Unlock()
			if channel == "shaky" {
				t.shaky++
				return
			}
			t.others, t.latencies = t.others+1, append(t.latencies, took.Seconds()*1000)
			if paid {
				t.paid++
			}
		})
	}
	sending.Wait()
	return t
}

func payOnce(ctx context.Context, user *client.Client) (channel string, paid bool) {
	key := rand.Text()
	request, err := user.NewRequest(ctx, http.MethodPost, "/v1/payments", key, []byte(`{"order_no":"`+key+`","amount":1999,"currency":"USD","method":"card"}`))
	if err != nil {
		return "", false
	}
	for name, value := range map[string]string{"X-Payment-Method": "card", "X-Payment-Amount": "1999", "X-Payment-Currency": "USD"} {
		request.Header.Set(name, value)
	}
	response, err := user.HTTP.Do(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	var p client.Payment
	_ = json.UnmarshalRead(response.Body, &p) // A refusal is no payment, and so is not paid.
	return cmp.Or(response.Header.Get("X-Channel"), p.Channel), p.Status == client.Succeeded
}
