package risk_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/payments/risk"
)

var noon = clock.At(time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC))

func load(t testing.TB, text string) (*risk.Config, error) {
	dir, config := t.TempDir(), new(risk.Config)
	for name, content := range map[string]string{"risk.yaml": text, "list.txt": "\ufeff# Chargebacks\r\nMallory \r\n\r\n10.1.0.0/16\r\n2001:DB8::1\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := conf.Load(filepath.Join(dir, "risk.yaml"), config, config.Check)
	return config, err
}

func mustLoad(t testing.TB, text string) *risk.Config {
	config, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func paying(amount int64, token, ip, device uint32) *risk.Movement {
	return &risk.Movement{Kind: "payment", User: "ann", Amount: amount, Currency: "EUR", IP: "10.2.0.1", Prints: risk.Prints{Token: token, IP: ip, Device: device}}
}

func TestDefaultRules(t *testing.T) {
	config, regular := mustLoad(t, "{}"), new(risk.History)
	for day := range 5 {
		regular.Add(paying(1000, 1, 1, 1), noon.Add(time.Duration(day-5)*24*time.Hour))
	}
	steppedUp := func(acr string, ago time.Duration) *risk.Movement {
		m := paying(10_000, 2, 2, 2)
		m.ACR, m.AuthenticatedAt = acr, noon.Add(-ago)
		return m
	}
	for _, row := range []struct {
		name    string
		history *risk.History
		m       *risk.Movement
		at      clock.Time
		want    string
	}{
		{"a huge first payment at night", new(risk.History), paying(1e15, 1, 1, 1), noon.Add(-9 * time.Hour), "passed 5"},
		{"the usual", regular, paying(1200, 1, 1, 1), noon, "passed 0"},
		{"the usual, on a train", regular, paying(1200, 1, 2, 1), noon, "passed 5"},
		{"a large one", regular, paying(10_000, 1, 1, 1), noon, "passed 35"},
		{"a new phone", regular, paying(1200, 2, 2, 2), noon, "passed 25"},
		{"a large one from a new phone", regular, paying(10_000, 2, 2, 2), noon, "step_up_required 60"},
		{"the same after a step-up", regular, steppedUp("mfa", time.Minute), noon, "stepped_up 60"},
		{"the same after an old step-up", regular, steppedUp("mfa", 6*time.Minute), noon, "step_up_required 60"},
		{"the same after a step-up to come", regular, steppedUp("mfa", -time.Hour), noon, "step_up_required 60"},
		{"the same after a password", regular, steppedUp("pwd", time.Minute), noon, "step_up_required 60"},
		{"a stolen token", regular, paying(1200, 1, 2, 2), noon, "step_up_required 65"},
		{"a stolen token, spending much", regular, paying(10_000, 1, 2, 2), noon, "blocked 100"},
	} {
		if d := config.Decide(row.m, row.history, nil, row.at); fmt.Sprint(d.Outcome, " ", d.Score) != row.want {
			t.Errorf("%s: got %+v, want %s", row.name, d, row.want)
		}
	}
}

func TestScale(t *testing.T) {
	config := mustLoad(t, "rules: [{name: some, when: 'true', score: 30}]")
	for outside, want := range map[int]string{0: "passed 30", 59: "passed 59", 60: "step_up_required 60", 80: "step_up_required 80", 81: "blocked 81"} {
		if d := config.Decide(paying(1, 1, 1, 1), new(risk.History), &risk.Opinion{Score: outside}, noon); fmt.Sprint(d.Outcome, " ", d.Score) != want {
			t.Errorf("with %d from outside: got %+v, want %s", outside, d, want)
		}
	}
}

func TestRules(t *testing.T) {
	for when, want := range map[string]string{
		`listed("bad", "MALLORY") && listed("bad", "eve") && !listed("bad", user) && !listed("bad", device)`: "[r] [] []",
		`listed("bad", "10.1.2.3") && listed("bad", "2001:db8:0::1") && !listed("bad", ip)`:                  "[r] [] []",
		`hour == 20 && weekday == "Mon" && metadata.absent == ""`:                                            "[r] [] []",
		`count_in("1h") > 1`: "[] [] []",
		`amount % mean == 1`: "[r] [] [r]",
		`amont > 5`:          "unknown name amont, at character 1; put text in quotes, or use one of",
		`amount > "5"`:       "mismatched types",
		`amount + 1`:         "expected bool",
		`amount >`:           "unexpected token",
		`sum_in(kind) > 1`:   "give sum_in one span of time in quotes",
		`count_in("5") > 1`:  "give count_in one span of time in quotes",
		`listed("bda", ip)`:  "give listed the name of one of risk.lists",
	} {
		config, err := load(t, "time_zone: Asia/Shanghai\nlists: {bad: {values: [Eve], file: list.txt}}\nrules: [{name: r, score: 1, when: '"+when+"'}]")
		got := fmt.Sprint(err)
		if err == nil {
			d := config.Decide(paying(5, 1, 1, 1), new(risk.History), nil, noon)
			got = fmt.Sprint(d.Rules, d.Observed, d.Failed)
		} else if !strings.Contains(got, "risk.yaml:3: rules[0].when") {
			t.Errorf("%s: the error names no line: %s", when, got)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", when, got, want)
		}
	}
	d := mustLoad(t, "rules: [{name: watch, when: 'true', score: 100, observe: true}]").Decide(paying(5, 1, 1, 1), new(risk.History), nil, noon)
	if got := fmt.Sprint(d.Outcome, d.Score, d.Observed); got != "passed0 [watch]" {
		t.Errorf("a rule that only observes: got %s", got)
	}
}

func TestAListNeverSilentlyMissesAnItem(t *testing.T) {
	for _, line := range []string{"mallory # a chargeback", "10.1.0.0/16 ; SBL1", `"mallory"`, "mallory,", "mallory\tfraud", "10.1.0.0/33", "10.1.*.*", "010.1.0.1", "10.1.0.1-10.1.0.9"} {
		path := filepath.Join(t.TempDir(), "list.txt")
		if err := os.WriteFile(path, []byte("eve\r\n\r\n  # Chargebacks, by date\r\n"+line), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := load(t, fmt.Sprintf("lists: {bad: {file: %q}}", path)); !strings.Contains(fmt.Sprint(err), "line 4 of") {
			t.Errorf("%s: got %v", line, err)
		}
	}
	if _, err := load(t, "lists: {bad: {values: [10.1.0.0/33]}}"); err == nil {
		t.Error("a range that is none was taken")
	}
	config := mustLoad(t, `lists: {bad: {values: ["a,b"]}}
rules: [{name: r, score: 1, when: 'listed("bad", " A,b ")'}]`)
	if d := config.Decide(paying(5, 1, 1, 1), new(risk.History), nil, noon); d.Score != 1 {
		t.Errorf("spaces around a text: got %+v", d)
	}
}

func TestAScorersReasonsKeepNothingPersonal(t *testing.T) {
	scorer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"score":1,"reasons":["ann@example.com and +447700900123 are new","10.2.0.1 is a proxy for Pixel-7"]}`)
	}))
	defer scorer.Close()
	m := paying(5, 1, 1, 1)
	m.Email, m.Phone, m.Device = "Ann@Example.com", "+447700900123", "Pixel-7"
	opinion, err := mustLoad(t, fmt.Sprintf("scorer: {url: %q, token: scorer-0123456789abcdefghijklmnopqrstuvwxyz, timeout: 10s}", scorer.URL)).Scorer.Ask(m, "")
	if got := fmt.Sprint(opinion, err); got != "&{1 [*** and *** are new *** is a proxy for ***]} <nil>" {
		t.Errorf("got %s", got)
	}
}

// A window never holds too little. It is exact for a user with few movements, and otherwise reaches back under half as far again.
func TestWindowsAgainstAFullRecord(t *testing.T) {
	config := mustLoad(t, `rules:
  - {name: enough, score: 1, when: 'count_in("5m") >= int(metadata.least) && sum_in("5m") >= int(metadata.sum)'}
  - {name: not-too-many, score: 1, when: 'count_in("5m") <= int(metadata.most)'}`)
	rapid.Check(t, func(t *rapid.T) {
		var stored []byte
		var times []clock.Time
		now, longestGap := noon, rapid.SampledFrom([]int64{50, 2000, 60_000}).Draw(t, "pace")
		for i := range rapid.IntRange(1, 400).Draw(t, "movements") {
			now += clock.Time(rapid.Int64Range(0, longestGap).Draw(t, "gap"))
			times = append(times, now)
			within := func(span time.Duration) (n int) {
				for _, at := range times {
					if at > now.Add(-span) {
						n++
					}
				}
				return n
			}
			least, most := within(5*time.Minute), within(450*time.Second)
			if i <= 32 {
				most = least
			}
			m := paying(7, 1, 1, 1)
			m.Metadata = map[string]string{"least": fmt.Sprint(least), "most": fmt.Sprint(most), "sum": fmt.Sprint(7 * least)}
			history, err := risk.Decode(stored)
			if d := config.Decide(m, &history, nil, now); d.Score != 2 || d.Failed != nil || err != nil || len(stored) > 600 {
				t.Fatalf("movement %d, with %d bytes stored: %+v, %v", i, len(stored), d, err)
			}
			history.Add(m, now)
			stored = history.Encode()
		}
	})
}
