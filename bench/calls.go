package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"tollgate/internal/heap"
	"tollgate/internal/throwaway"
)

// Calls times every console page, API call and everyday command, one at a time, on small books and then on large ones.
type Calls struct {
	Options

	results Results
}

const (
	callTries, longestStop = 15, 3 * time.Second
	// What is left unfinished beside the payments, as after a bad night.
	waitingWebhooks, openCases = 5000, 2000
)

// Run runs the benchmark. It needs PostgreSQL's programs, and nothing else running.
func (c *Calls) Run(ctx context.Context) (Results, error) {
	heap.Tune()
	for _, name := range databases {
		if c.wants(name) {
			if err := c.runOn(ctx, name); err != nil {
				return c.results, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if c.results == nil {
		return nil, fmt.Errorf("the databases are %v", databases)
	}
	return c.results, nil
}

func (c *Calls) runOn(ctx context.Context, name string) (err error) {
	var database string
	if name == "postgres" {
		server, err := throwaway.StartPostgres("shared_buffers=2GB", "max_wal_size=8GB")
		if err != nil {
			return err
		}
		defer server.Stop()
		if database, err = server.NewDatabase(); err != nil {
			return err
		}
	}
	d, err := newDeployment(ctx, c.Program, database)
	defer d.close()
	if err != nil {
		return err
	}
	stored := int64(1_000_000)
	if c.Quick {
		stored = 30_000
	}
	t := &tour{deployment: d}
	var small, large []timing
	if err := inTurn(
		t.prepare,
		func() (err error) { small, err = t.timeAll(); return err },
		func() error { fmt.Fprintf(c.Progress, "%s: storing %d payments\n", name, stored); return d.open() },
		func() error { return d.fill(stored) },
		d.serve,
		func() (err error) { large, err = t.timeAll(); return err },
	); err != nil {
		return err
	}

	table := tabwriter.NewWriter(c.Progress, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, in ms\tmedian, small\tmedian, large\tslowest, large\n", name)
	slowest := map[string]timing{}
	for i, took := range large {
		fmt.Fprintf(table, "%s %s\t%.1f\t%.1f\t%.1f\n", took.kind, took.name, small[i].median, took.median, took.slowest)
		if took.slowest > slowest[took.kind].slowest {
			slowest[took.kind] = took
		}
	}
	for _, kind := range []string{"page", "admin call", "public call", "command", "report"} {
		if label := fmt.Sprintf("%s: slowest %s (%s), ms", name, kind, slowest[kind].name); kind == "report" {
			c.results.report(label, slowest[kind].slowest)
		} else {
			c.results.under(label, slowest[kind].slowest, 200)
		}
	}
	return table.Flush()
}

// A stop is one thing to time. Only the function that prepare returns is timed.
type stop struct {
	kind, name string
	prepare    func() (timed func() error)
}

type timing struct {
	stop
	median, slowest float64
}

// timeAll counts each first try too, since that is the one that an operator makes.
func (t *tour) timeAll() (timings []timing, err error) {
	jar, _ := cookiejar.New(nil) // It cannot fail.
	t.browser = &http.Client{Jar: jar, Timeout: time.Minute}
	if _, err := t.admin(http.MethodPost, "/sign-in", url.Values{"token": {t.secret + "-admin"}}.Encode()); err != nil {
		return nil, err
	}
	for _, s := range t.stops() {
		var took []float64
		for began := time.Now(); len(took) < callTries && time.Since(began) < longestStop; {
			timed := s.prepare()
			began := time.Now()
			err := timed()
			took = append(took, float64(time.Since(began))/float64(time.Millisecond))
			if err = cmp.Or(t.failure, err); err != nil {
				return nil, fmt.Errorf("%s %s: %w", s.kind, s.name, err)
			}
		}
		timings = append(timings, timing{s, median(took), slices.Max(took)})
	}
	return timings, nil
}

// admin calls the admin listener, with the operator's token and the console's cookie.
func (t *tour) admin(method, path, body string) (string, error) {
	request, err := http.NewRequestWithContext(t.ctx, method, "http://"+t.config.Admin.Listen+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+t.secret+"-admin")
	request.Header.Set("Idempotency-Key", rand.Text())
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := t.browser.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %.500s", response.Status, answer)
	}
	return string(answer), err
}
