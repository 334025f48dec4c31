package app

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"tollgate/channels/sim"
	"tollgate/client"
	"tollgate/internal/series"
	"tollgate/internal/testkit"
)

// The gateway's answers are made up here, so the whole hour takes no time.
func TestDemoRepeatsItsPlotTellsOnlyWhatItSeesAndEnds(t *testing.T) {
	simulator, err := sim.Open(&sim.Config{Books: filepath.Join(t.TempDir(), "books")}, slog.New(slog.DiscardHandler), time.Now)
	if err != nil {
		t.Fatal(err)
	}
	defer simulator.Shutdown(t.Context()) //nolint:errcheck // It has never served.
	var story strings.Builder
	d := &demo{script: demoScript, shop: client.New("", "", ""), simulator: simulator, contested: way{"card", "USD"}, out: &story}
	calls := 0
	for due, more := d.step(); more; due, more = d.step() {
		calls += len(due)
		switch at, isFirstRound := d.tick%d.round, d.tick < d.round; {
		case at > d.hangAt+2*d.sample || at%10 != 0 && at < d.hangAt-d.sample:
			if at > d.healAt && at <= d.healAt+d.sample {
				d.saw("sim-a")
			}
		case at > d.hangAt && !isFirstRound:
			d.saw("sim-b")
		default:
			d.saw("sim-a")
		}
	}
	told := strings.Join(regexp.MustCompile(`stopped|moved|again|back:`).FindAllString(story.String(), -1), " ")
	if want := "stopped again back:" + strings.Repeat(" stopped moved again back:", d.rounds-1); told != want {
		t.Errorf("the story is:\n%s", &story)
	}
	if first, all := time.Duration(d.hangAt)*demoTick, time.Duration(calls)*demoTick; first > 20*time.Second || all != time.Hour {
		t.Errorf("the first outage comes after %v, and payments go on for %v", first, all)
	}
}

func TestDemoPaysEveryWayAndMovesTheTraffic(t *testing.T) {
	var story strings.Builder // Like the rest of the demo, it is under the demo's lock.
	ctx, stop := context.WithCancel(t.Context())
	started, ended := make(chan *up, 1), make(chan error, 1)
	options := UpOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", Demo: &story}
	go func() { ended <- runUp(ctx, options, io.Discard, func(u *up) { started <- u }) }()
	var u *up
	select {
	case err := <-ended:
		t.Fatal(err)
	case u = <-started:
	}
	const never = 1 << 30
	d := u.newDemo(&story, script{hangAt: never, healAt: never, round: never, rounds: 1, sample: 10})
	ticks, played := make(chan time.Time), make(chan struct{})
	go func() {
		defer close(played)
		d.run(ctx, ticks)
	}()
	defer func() {
		stop()
		if <-played; t.Failed() {
			t.Logf("the story is:\n%s", &story)
		}
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	// play makes the next tick one of the script's, if it is given one, and ticks until the story or the metrics fit every pattern.
	play := func(cue *int, patterns ...string) {
		d.mu.Lock()
		*cue = d.tick
		d.mu.Unlock()
		for _, pattern := range patterns {
			testkit.Eventually(t, "there is "+pattern, func() bool {
				for range 4 {
					select {
					case ticks <- <-time.After(20 * time.Millisecond):
					case <-played:
					}
				}
				var seen strings.Builder
				series.Write(&seen, u.writeMetrics)
				d.mu.Lock()
				defer d.mu.Unlock()
				return regexp.MustCompile(pattern).MatchString(story.String() + seen.String())
			})
		}
	}
	for _, method := range []string{"card", "stripe", "alipay", "wechat", "balance"} {
		play(new(int), `method="`+method+`",outcome="succeeded"`)
	}
	play(new(int), `refund_outcomes_total.*outcome="succeeded"`, `method="card",outcome="failed"`)
	play(&d.hangAt, "has stopped answering", `channel_success_ratio\{channel="sim-[ab]"\} 0\.[0-6]`, "Traffic has moved")
	play(&d.healAt, "answers again")
	play(&d.round, "The demo has ended")
}

func TestDemoRefusesWhatCouldBeReal(t *testing.T) {
	options := UpOptions{Dir: t.TempDir()}
	if err := options.writeFirstConfig(); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(options.Dir, configName)
	config, _ := os.ReadFile(path)
	other, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	elsewhere := other.Addr().String()
	for _, test := range []struct{ from, to, refusal string }{
		{"127.0.0.1:0/sim-b", elsewhere + "/sim-b", "sim-b is not at the config's simulator"},
		{`url: "http://127.0.0.1:0/sim-stripe", `, "", "sim-stripe is not at"},
		{"\nchannels:\n", "\nchannels:\n  - {name: mine, methods: [x], currencies: [USD], http: {url: \"http://" + elsewhere + "\"}}\n", "mine is not at"},
		{"database: cell-0.db", `database: "postgres://` + elsewhere + `/books"`, "cell-0 is not so"},
		{"sim-b\n    methods: [card]", "sim-b\n    methods: [wire]", "two channels"},
		{"server: true", "server: false", "server: true"},
	} {
		if err := os.WriteFile(path, []byte(strings.Replace(string(config), test.from, test.to, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(path)
		if err == nil {
			err = c.checkDemo()
		}
		if err == nil || !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("with %s: got %v, want %s", test.to, err, test.refusal)
		}
	}
}
