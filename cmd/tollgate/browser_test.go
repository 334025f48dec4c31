package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"tollgate/internal/testkit"
)

// A browser is headless Chromium at one console. Its test fails if a page asks for anything elsewhere,
// throws an error or breaks its own content policy.
type browser struct {
	t    *testing.T
	ctx  context.Context
	site string
}

func newBrowser(t *testing.T, address string) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil {
		testkit.Missing(t, "Chromium", "apt-get install chromium")
	}
	b := &browser{t: t, site: "http://" + address}
	var faults sync.Map
	ctx, giveUp := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1320, 900), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	b.ctx, _ = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			if url := event.Request.URL; !strings.HasPrefix(url, b.site+"/") && !strings.HasPrefix(url, "data:") {
				faults.Store("it asked for "+url, true)
			}
		case *runtime.EventExceptionThrown:
			faults.Store("it threw "+event.ExceptionDetails.Text, true)
		case *log.EventEntryAdded:
			if event.Entry.Source == "security" {
				faults.Store(event.Entry.Text, true)
			}
		}
	}))
	t.Cleanup(func() {
		stop()
		giveUp()
		for fault := range faults.Range {
			t.Error("in the browser:", fault)
		}
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// follow does what leads to another page, and waits for that to load.
func (b *browser) follow(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 30*time.Second)
	defer cancel()
	if _, err := chromedp.RunResponse(ctx, steps...); err != nil {
		b.t.Fatalf("%v, with the focus on %s", err, b.evaluate("document.activeElement.outerHTML"))
	}
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.site + path))
}

func (b *browser) evaluate(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String(("+script+"))"))
	if err != nil {
		b.t.Fatalf("%v, on the page:\n%s", err, b.evaluate("document.body?.innerText"))
	}
	return result
}

// enter presses Enter on the first link, button or closed form that has these words, as a keyboard's user would.
func (b *browser) enter(words string) chromedp.Action[chromedp.Void] {
	b.t.Helper()
	b.evaluate(fmt.Sprintf(`[...document.querySelectorAll("main a, button, summary")].find((e) => e.checkVisibility() && e.innerText === %q).focus()`, words))
	return chromedp.KeyEvent("\r")
}

// shows waits until the page has each text, without reloading it.
func (b *browser) shows(texts ...string) {
	b.t.Helper()
	var page string
	defer func() {
		if page != "" {
			b.t.Log("the page:\n", page)
		}
	}()
	for _, text := range texts {
		testkit.Eventually(b.t, fmt.Sprintf("the page shows %q", text), func() bool {
			page = strings.Join(strings.Fields(b.evaluate("document.body.innerText")), " ")
			return strings.Contains(page, text)
		})
	}
	page = ""
}

// photograph saves the page, if TOLLGATE_SCREENSHOTS names a folder.
func (b *browser) photograph(name string) {
	if dir := os.Getenv("TOLLGATE_SCREENSHOTS"); dir != "" {
		write(b.t, filepath.Join(dir, name+".png"), string(must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))))
	}
}
