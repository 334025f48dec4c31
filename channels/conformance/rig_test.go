package conformance

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/channels/alipay"
	"tollgate/channels/generic"
	"tollgate/channels/sim"
	"tollgate/channels/stripe"
	"tollgate/channels/wechat"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/id"
	"tollgate/internal/testkit"
)

const secret = "0123456789abcdefghijklmnopqrstuv-and-the-rest"

// A protocol is an adapter in one of its modes.
type protocol struct {
	name    string
	section string // With $url, $keys, $secret and $short, its first 32 characters.
	token   string // If a charge has one, it needs no payer.
	offline bool   // Pay calls nobody.
	ageless bool   // Its callbacks have no age limit.
}

const (
	stripeSection = `stripe: {url: "$url", api_key: $secret, webhook_secret: $secret}`
	alipaySection = `alipay: {url: "$url/gateway.do", app_id: "2021000000000001", private_key_file: $keys/merchant.key, `
	alipayKey     = `alipay_public_key_file: $keys/platform.pub`
	alipayCerts   = `app_cert_file: $keys/merchant.crt, alipay_cert_file: $keys/platform.crt, root_cert_file: $keys/root.crt`
	wechatSection = `wechat: {url: "$url", mch_id: "1900000001", app_id: wx01, private_key_file: $keys/merchant.key, cert_file: $keys/merchant.crt, api_v3_key: $short, `
	wechatKey     = `public_key_file: $keys/platform.pub, public_key_id: PUB_KEY_ID_01`
)

var protocols = []protocol{
	{name: "generic", section: `generic: {url: "$url", secret: $secret}`, token: "tok_4242"},
	{name: "stripe intent", section: stripeSection, token: "pm_4242"},
	{name: "stripe checkout", section: stripeSection},
	{name: "alipay key", section: alipaySection + alipayKey + "}", ageless: true},
	{name: "alipay certificates", section: alipaySection + alipayCerts + "}", ageless: true},
	{name: "alipay page", section: alipaySection + alipayKey + ", product: page}", ageless: true, offline: true},
	{name: "alipay wap", section: alipaySection + alipayCerts + ", product: wap}", ageless: true, offline: true},
	{name: "wechat key", section: wechatSection + wechatKey + "}"},
	{name: "wechat certificates", section: wechatSection + "}"},
	{name: "wechat h5", section: wechatSection + wechatKey + ", product: h5}"},
}

func (p protocol) isWallet() bool {
	return strings.HasPrefix(p.name, "alipay") || strings.HasPrefix(p.name, "wechat")
}

// The folders of the simulator's keys, and of somebody else's.
var keys, otherKeys string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "conformance")
	if err == nil {
		defer os.RemoveAll(dir)
		keys, otherKeys = filepath.Join(dir, "ours"), filepath.Join(dir, "other")
		err = cmp.Or(sim.WriteKeys(keys), sim.WriteKeys(otherKeys))
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// load reads a channel from a config file, as the product does.
func load(t testing.TB, text string, now func() time.Time) (adapter channels.Adapter, _ *channels.Config, _ error) {
	var file struct {
		channels.Config `yaml:",inline"`

		Generic *generic.Config `yaml:"generic"`
		Stripe  *stripe.Config  `yaml:"stripe"`
		Alipay  *alipay.Config  `yaml:"alipay"`
		WeChat  *wechat.Config  `yaml:"wechat"`
	}
	path := filepath.Join(t.TempDir(), "channel.yaml")
	text = strings.NewReplacer("$url", "http://127.0.0.1:1", "$keys", keys, "$secret", secret, "$short", secret[:32]).Replace(text)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	_, err := conf.Load(path, &file, func(at conf.Place) {
		switch {
		case file.Generic != nil:
			file.Generic.Check(at.At("generic"), &file.Config)
			adapter = generic.New(file.Generic, now)
		case file.Stripe != nil:
			file.Stripe.Check(at.At("stripe"), &file.Config)
			adapter = stripe.New(file.Stripe, now)
		case file.Alipay != nil:
			file.Alipay.Check(at.At("alipay"), &file.Config)
			adapter = alipay.New(file.Alipay, now)
		default:
			file.WeChat.Check(at.At("wechat"), &file.Config)
			adapter = wechat.New(file.WeChat, now)
		}
	})
	return adapter, &file.Config, err
}

// A rig is an adapter, a simulator of its own, and a wire between them on which a test can meddle.
type rig struct {
	protocol
	channels.Adapter
	t       *testing.T
	config  *channels.Config
	sim     *sim.Server
	address atomic.Value // The simulator's.
	wire    *httptest.Server
	meddler atomic.Pointer[meddler]
	ahead   atomic.Int64 // How far the clock of the adapter and the books has been put forward.

	books, callbackURL string
	stop               func()
	mu                 sync.Mutex
	notices            []notice
}

// A meddler answers a call in the simulator's place. It may pass the call on first.
type meddler func(w http.ResponseWriter, r *http.Request, pass func() *httptest.ResponseRecorder)

type notice struct {
	header http.Header
	body   []byte
}

// each runs a test on every protocol whose name has one of these prefixes, or on all.
func each(t *testing.T, test func(*rig), prefixes ...string) {
	for _, p := range protocols {
		chosen := len(prefixes) == 0
		for _, prefix := range prefixes {
			chosen = chosen || strings.HasPrefix(p.name, prefix)
		}
		if chosen {
			t.Run(p.name, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, p))
			})
		}
	}
}

func newRig(t *testing.T, p protocol) *rig {
	r := &rig{protocol: p, t: t, books: filepath.Join(t.TempDir(), "books.jsonl")}
	r.wire = httptest.NewServer(http.HandlerFunc(r.carry))
	t.Cleanup(r.wire.Close)
	r.Adapter, r.config = r.another()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		r.notices = append(r.notices, notice{request.Header, body})
		r.mu.Unlock()
		_, _ = io.WriteString(w, "success")
	}))
	t.Cleanup(receiver.Close)
	r.callbackURL = receiver.URL + "/callbacks"
	r.start(keys)
	return r
}

// another builds an adapter for the rig's channel, with some of its config replaced.
func (r *rig) another(oldnew ...string) (channels.Adapter, *channels.Config) {
	currencies := "currencies: [CNY, USD, JPY, KWD]\n"
	if r.isWallet() {
		currencies = "currencies: [CNY]\n"
	}
	section := strings.NewReplacer(append(oldnew, "$url", r.wire.URL+"/channel")...).Replace(r.section)
	adapter, config, err := load(r.t, currencies+section, r.now)
	must(r.t, err)
	return adapter, config
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

// start runs a simulator on the rig's books.
func (r *rig) start(keys string) {
	config := &sim.Config{Secret: secret, Books: r.books, Keys: keys, Channels: map[string]sim.Terms{"channel": {CallbackURL: r.callbackURL}}}
	server, err := sim.Open(config, slog.New(slog.DiscardHandler), r.now)
	must(r.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.t, err)
	go func() { _ = server.Serve(listener) }()
	r.address.Store(listener.Addr().String())
	r.sim, r.stop = server, sync.OnceFunc(func() { must(r.t, server.Shutdown(context.Background())) })
	r.t.Cleanup(r.stop)
}

var onward = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

func (r *rig) carry(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	pass := func() *httptest.ResponseRecorder {
		answer, out := httptest.NewRecorder(), request.Clone(request.Context())
		out.URL.Scheme, out.URL.Host, out.Body = "http", r.address.Load().(string), io.NopCloser(bytes.NewReader(body))
		if len(body) == 0 {
			out.Body = nil
		}
		response, err := onward.RoundTrip(out)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer response.Body.Close()
		maps.Copy(answer.Header(), response.Header)
		answer.Header().Del("Content-Length")
		answer.WriteHeader(response.StatusCode)
		_, _ = io.Copy(answer, response.Body)
		return answer
	}
	if meddle := r.meddler.Load(); meddle != nil {
		(*meddle)(w, request, pass)
	} else {
		relay(w, pass())
	}
}

// relay writes an answer, with some of its body replaced.
func relay(w http.ResponseWriter, answer *httptest.ResponseRecorder, oldnew ...string) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = strings.NewReplacer(oldnew...).WriteString(w, answer.Body.String())
}

// meddling runs something with a meddler on the wire.
func (r *rig) meddling(meddle meddler, do func()) {
	r.meddler.Store(&meddle)
	defer r.meddler.Store(nil)
	do()
}

// on narrows a meddler to the calls whose paths hold some text.
func on(path string, meddle meddler) meddler {
	return func(w http.ResponseWriter, r *http.Request, pass func() *httptest.ResponseRecorder) {
		if strings.Contains(r.URL.Path, path) {
			meddle(w, r, pass)
		} else {
			relay(w, pass())
		}
	}
}

// says lets the channel act, and answers with something else.
func says(status int, body string) meddler {
	return func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
		pass()
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

var badGateway = says(http.StatusBadGateway, "Bad Gateway")

// dropped is a call that never reaches the channel, though its sender cannot know that.
func dropped(http.ResponseWriter, *http.Request, func() *httptest.ResponseRecorder) {
	panic(http.ErrAbortHandler)
}

func (r *rig) charge(scenario string) *channels.Charge {
	now := clock.At(time.Now())
	return &channels.Charge{
		Reference: id.Reference(id.Payment.New(0, now), 1), OrderNo: "order", Amount: 1990, Currency: "CNY", Method: "any",
		Description: "茶 & cake=\"1/2\" simulate:" + scenario, PayerIP: "192.0.2.7", PaymentToken: r.token,
		ReturnURL: "https://shop.example/done?a=1&b=2", CallbackURL: r.callbackURL, CreatedAt: now, ExpiresAt: now.Add(30 * time.Minute),
	}
}

func (r *rig) refund(c *channels.Charge, amount int64) *channels.Refund {
	now := clock.At(time.Now())
	return &channels.Refund{
		Reference: id.Reference(id.Refund.New(0, now), 0), ChargeReference: c.Reference, ChargeID: c.ChannelID, ChargeAmount: c.Amount,
		Amount: amount, Currency: c.Currency, CallbackURL: c.CallbackURL, CreatedAt: now,
	}
}

// want checks an outcome, and what must hold of every observation.
func (r *rig) want(seen channels.Observation, outcomes ...channels.Outcome) channels.Observation {
	r.t.Helper()
	record := string(seen.Sent) + "\n" + string(seen.Received)
	for _, hidden := range []string{secret[:32], r.token, "_secret_", "PRIVATE KEY"} {
		if hidden != "" && strings.Contains(record+seen.Reason, hidden) {
			r.t.Fatalf("%s is in the record: %s", hidden, record)
		}
	}
	if seen.Outcome == channels.Succeeded && (seen.Amount == 0 || seen.Currency == "") {
		r.t.Fatalf("a success has no amount: %s", record)
	}
	for _, outcome := range outcomes {
		if seen.Outcome == outcome {
			return seen
		}
	}
	r.t.Fatalf("got %s (%s), want %s: %s", seen.Outcome, seen.Reason, outcomes, record)
	return seen
}

// judged checks what the answer to a new charge says of its channel.
func (r *rig) judged(seen channels.Observation, want channels.Verdict) {
	r.t.Helper()
	if got := seen.Verdict(); got != want {
		r.t.Errorf("%s (%s) has the verdict %d, want %d", seen.Outcome, seen.Reason, got, want)
	}
}

// step makes a call about a charge, and keeps what the core would keep.
func (r *rig) step(call func(context.Context, *channels.Charge) channels.Observation, c *channels.Charge, outcomes ...channels.Outcome) channels.Observation {
	r.t.Helper()
	seen := r.want(call(r.t.Context(), c), outcomes...)
	if seen.Reference != c.Reference {
		r.t.Fatalf("the reference is %q, want %q", seen.Reference, c.Reference)
	}
	if seen.Outcome == channels.Succeeded && (seen.Amount != c.Amount || seen.Currency != c.Currency || seen.ChannelID == "") {
		r.t.Fatalf("got %d %s under %q, want %d %s", seen.Amount, seen.Currency, seen.ChannelID, c.Amount, c.Currency)
	}
	switch seen.Outcome {
	case channels.Pending, channels.Succeeded, channels.Declined, channels.Closed:
		if c.ChannelID = cmp.Or(seen.ChannelID, c.ChannelID); seen.Outcome != channels.Pending || seen.Action != nil {
			c.PaymentToken = ""
		}
	default:
	}
	return seen
}

// visit opens the payer's page, and returns where that has led.
func (r *rig) visit(action *channels.Action) string {
	r.t.Helper()
	if action == nil {
		r.t.Fatal("the payer has been given nothing to do")
	}
	page, err := http.Get(action.URL)
	must(r.t, err)
	must(r.t, page.Body.Close())
	return page.Request.URL.String()
}

// finish has the payer try to pay, or be declined.
func (r *rig) finish(action *channels.Action, outcome string) {
	r.t.Helper()
	page, err := http.PostForm(r.visit(action), map[string][]string{"outcome": {outcome}})
	must(r.t, err)
	must(r.t, page.Body.Close())
}

// pay takes a charge all the way.
func (r *rig) pay(c *channels.Charge) *channels.Charge {
	r.t.Helper()
	if seen := r.step(r.Pay, c, channels.Succeeded, channels.Pending); seen.Outcome == channels.Pending {
		r.finish(seen.Action, "pay")
		r.step(r.Query, c, channels.Succeeded)
	}
	return c
}

// moved checks the sum that the simulator's own books show as moved under a reference.
func (r *rig) moved(reference string, want int64) {
	r.t.Helper()
	var sum int64
	for _, item := range r.sim.Books() {
		if item.Reference == reference && item.Status == "succeeded" {
			sum += item.Amount
		}
	}
	if sum != want {
		r.t.Fatalf("the channel has moved %d, want %d", sum, want)
	}
}

// hear waits for a callback with this reference and outcome. Every callback until then must verify.
func (r *rig) hear(reference string, outcome channels.Outcome) (seen channels.Observation, n notice) {
	r.t.Helper()
	testkit.Eventually(r.t, "the channel calls back with "+string(outcome), func() bool {
		for _, n = range r.heard() {
			var err error
			seen, _, err = r.Callback(n.header, n.body, clock.At(time.Now()))
			must(r.t, err)
			if r.want(seen, seen.Outcome); seen.Reference == reference && seen.Outcome == outcome {
				return true
			}
		}
		return false
	})
	return seen, n
}

func (r *rig) heard() []notice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.notices
}

// today is the start of the day in the channel's zone.
func (r *rig) today() time.Time {
	day, err := time.ParseInLocation(time.DateOnly, r.config.Zone.Day(clock.At(time.Now())), r.config.Zone.Location())
	must(r.t, err)
	return day
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
