package sim

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/simplifiedchinese"

	"tollgate/internal/testkit"
)

const secret = "0123456789abcdefghijklmnopqrstuv-and-more"

var (
	keysDir  string
	merchant *keys // Signs as the merchant.
)

func TestMain(m *testing.M) {
	keysDir = must(os.MkdirTemp("", "keys"))
	defer os.RemoveAll(keysDir)
	must(0, WriteKeys(keysDir))
	merchant = &keys{private: must(readPrivateKey(keysDir, "merchant.key"))}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is a simulator whose clock stands at 15:00 UTC, 23:00 in Beijing, until it is moved.
type rig struct {
	*Server
	t           testing.TB
	config      Config
	url         string
	passed      atomic.Int64
	shutDown    func()
	callbackURL string
	callbacks   chan string
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, callbacks: make(chan string, 100)}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.callbacks <- string(body)
		fmt.Fprint(w, "success")
	}))
	t.Cleanup(receiver.Close)
	r.callbackURL = receiver.URL
	r.config = Config{
		Secret: secret, Keys: keysDir, Books: filepath.Join(t.TempDir(), "books"),
		Channels: map[string]Terms{"c": {FeeRate: 10_000, FixedFee: map[string]int64{"USD": 30, "ISK": 5}}},
	}
	r.start()
	return r
}

func (r *rig) start() {
	server := must(Open(&r.config, slog.New(slog.DiscardHandler), func() time.Time {
		return time.Date(2026, 3, 2, 15, 0, 0, 0, time.UTC).Add(time.Duration(r.passed.Load()))
	}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	r.Server, r.url = server, "http://"+listener.Addr().String()+"/c/"
	r.shutDown = sync.OnceFunc(func() { must(0, server.Shutdown(context.Background())) })
	r.t.Cleanup(r.shutDown)
}

type answer struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// is checks the status, and that the body has each of the parts.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(a.body, part) }) {
		a.t.Fatalf("got %d %s\nwant %d with %q", a.status, a.body, status, parts)
	}
	return a
}

func (a answer) text(path ...string) string {
	var value any
	must(0, json.Unmarshal([]byte(a.body), &value))
	for _, name := range path {
		value = value.(object)[name]
	}
	return value.(string)
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// do makes a call to a path under the channel, or to a link that the simulator gave.
func (r *rig) do(method, path, body string, header ...string) answer {
	request := must(http.NewRequest(method, r.url+strings.TrimPrefix(path, r.url), strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := client.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	return answer{r.t, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func stampAt(ago time.Duration) string { return strconv.FormatInt(time.Now().Add(-ago).Unix(), 10) }

func (r *rig) generic(method, path, body string) answer {
	return r.do(method, path, body, "Channel-Signature", r.genericSignature(stampAt(0), method+" /c/"+path, []byte(body)))
}

func (r *rig) payment(reference, description string) string {
	return string(encode(object{
		"reference": reference, "amount": 123456, "currency": "USD", "description": description, "expires_at": "2030-01-01T00:00:00Z",
		"callback_url": r.callbackURL, "return_url": "javascript:alert(1)",
	}))
}

func (r *rig) stripe(method, path, key, form string) answer {
	return r.do(method, "v1/"+path, form, "Authorization", "Bearer "+secret, "Idempotency-Key", key)
}

const intent = "amount=500&currency=isk&confirm=true&payment_method=pm_1&payment_method_types[0]=card&metadata[tollgate_reference]=ref"

func alipayForm(method, biz string, more ...string) string {
	form := url.Values{
		"app_id": {"app"}, "method": {"alipay." + method}, "charset": {"utf-8"}, "sign_type": {"RSA2"}, "version": {"1.0"},
		"timestamp": {"2026-03-02 23:00:00"}, "biz_content": {biz},
	}
	for pair := range slices.Chunk(more, 2) {
		form.Set(pair[0], pair[1])
	}
	form.Set("sign", merchant.sign(alipayContent(form)))
	return form.Encode()
}

func (r *rig) alipay(method, biz string, more ...string) answer {
	return r.do("POST", "gateway.do", alipayForm(method, biz, more...))
}

const (
	trade = `{"out_trade_no":"order1","total_amount":"19.90","subject":"茶, tea","product_code":"FACE_TO_FACE_PAYMENT"}`
	order = `{"appid":"wx","mchid":"19","out_trade_no":"order1","description":"茶, tea","notify_url":"URL","amount":{"total":1990}}`
)

// wechatAuth returns the headers of a call, signed over the given path, time and body.
func (r *rig) wechatAuth(method, path, stamp, body string) []string {
	return []string{"Accept", "application/json", "Content-Type", "application/json", "Authorization", fmt.Sprintf(
		`WECHATPAY2-SHA256-RSA2048 mchid="19",nonce_str="n",timestamp=%q,serial_no="%X",signature=%q`,
		stamp, r.keys.merchant.SerialNumber, merchant.sign(method+"\n"+path+"\n"+stamp+"\nn\n"+body+"\n"))}
}

func (r *rig) wechat(method, path, body string) answer {
	path, body = strings.TrimPrefix(path, r.url), strings.Replace(body, "URL", r.callbackURL, 1)
	return r.do(method, path, body, r.wechatAuth(method, "/c/"+path, stampAt(0), body)...)
}

func (r *rig) holds(want int) []Item {
	r.t.Helper()
	items := r.Books()
	if len(items) != want {
		r.t.Fatalf("the books have %d items, want %d: %+v", len(items), want, items)
	}
	return items
}

func TestBadSignaturesAreRefused(t *testing.T) {
	r := newRig(t)
	body := r.payment("ref", "")
	for _, signature := range []string{
		"", r.genericSignature(stampAt(0), "POST /c/payments", []byte("{}")), r.genericSignature(stampAt(0), "POST /d/payments", []byte(body)),
		r.genericSignature(stampAt(time.Hour), "POST /c/payments", []byte(body)),
	} {
		r.do("POST", "payments", body, "Channel-Signature", signature).is(400, "bad_signature")
	}

	r.do("POST", "v1/payment_intents", intent).is(401)
	r.do("POST", "v1/payment_intents", intent, "Authorization", "Bearer "+secret[:32]).is(401)

	form := alipayForm("trade.precreate", trade)
	r.do("POST", "gateway.do", strings.Replace(form, "19.90", "0.01", 1)).is(200, "isv.invalid-signature")
	r.do("POST", "gateway.do", form+"&notify_url=unsigned").is(200, "isv.invalid-signature")
	r.do("POST", "gateway.do", strings.Replace(form, "&sign=", "&other=", 1)).is(200, "isv.missing-signature")
	r.alipay("trade.precreate", trade, "app_cert_sn", certificateSN(r.keys.platform)).is(200, "isv.invalid-app-cert-sn")
	r.alipay("trade.precreate", trade, "app_cert_sn", certificateSN(r.keys.merchant)).is(200, "isv.invalid-alipay-root-cert-sn")

	const native = "v3/pay/transactions/native"
	body = strings.Replace(order, "URL", r.callbackURL, 1)
	otherSerial := r.wechatAuth("POST", "/c/"+native, stampAt(0), body)
	otherSerial[5] = strings.Replace(otherSerial[5], `serial_no="`, `serial_no="1`, 1)
	for _, header := range [][]string{
		nil, otherSerial, r.wechatAuth("POST", "/"+native, stampAt(0), body), r.wechatAuth("POST", "/c/"+native, stampAt(0), "{}"),
		r.wechatAuth("POST", "/c/"+native, stampAt(time.Hour), body),
	} {
		r.do("POST", native, body, header...).is(401, "SIGN_ERROR")
	}
	r.holds(0)

	r.generic("POST", "payments", r.payment("ref", "")).is(200, "succeeded")
	r.stripe("POST", "payment_intents", "", intent).is(200, "succeeded")
	r.do("POST", "gateway.do", form).is(200, "qr_code")
	r.wechat("POST", native, order).is(200, "code_url")
	r.holds(4)
}

func TestStripeIdempotency(t *testing.T) {
	r := newRig(t)
	r.stripe("POST", "payment_intents", "k", strings.Replace(intent, "500", "550", 1)).is(400, "multiple of 100") // Not kept.
	first := r.stripe("POST", "payment_intents", "k", intent).is(200)
	broken := intent + "&metadata[simulate]=charge_500"
	r.stripe("POST", "payment_intents", "broken", broken).is(500, "api_error")

	r.shutDown()
	r.start()
	r.passed.Store(int64(24*time.Hour - time.Second))
	again := r.stripe("POST", "payment_intents", "k", intent).is(200, first.body)
	brokenAgain := r.stripe("POST", "payment_intents", "broken", broken).is(500)
	if again.header.Get("Idempotent-Replayed") != "true" || brokenAgain.header.Get("Idempotent-Replayed") != "true" {
		t.Error("a replay is not marked")
	}
	r.stripe("POST", "payment_intents", "k", intent+"&description=x").is(400, "idempotency_error")
	if item := r.holds(2)[0]; item.Sends != 2 || item.Amount != 500 || item.Fee != 500 {
		t.Errorf("got %+v", item)
	}

	r.passed.Store(int64(24 * time.Hour))
	r.stripe("POST", "payment_intents", "k", intent).is(200, "succeeded")
	r.holds(3) // The double charge that an adapter must avoid.
}

func TestStripeSessionsListsAndSearch(t *testing.T) {
	r := newRig(t)
	const session = "mode=payment&line_items[0][quantity]=2&line_items[0][price_data][currency]=kwd&line_items[0][price_data][unit_amount]=2560" +
		"&line_items[0][price_data][product_data][name]=tea&payment_intent_data[metadata][tollgate_reference]=ref"
	r.stripe("POST", "checkout/sessions", "", session).is(400, "success_url")
	r.stripe("POST", "checkout/sessions", "", session+"&success_url=https://shop.example&colour=red").is(400, "parameter_unknown")
	open := r.stripe("POST", "checkout/sessions", "", session+"&success_url=https://shop.example").is(200, `"payment_intent":null`)
	other := r.stripe("POST", "checkout/sessions", "", session+"&success_url=https://shop.example")
	if page := r.do("POST", open.text("url"), "").is(200, "5.120", "Paid"); page.header.Get("Refresh") != "2; url=https://shop.example" {
		t.Errorf("the payer is not sent back: %v", page.header)
	}
	r.stripe("POST", "checkout/sessions/"+open.text("id")+"/expire", "", "").is(400)
	id := r.stripe("GET", "checkout/sessions/"+open.text("id")+"?expand[]=payment_intent.latest_charge.balance_transaction", "", "").
		is(200, `"payment_status":"paid"`, `"fee":51`).text("payment_intent", "id")

	r.stripe("GET", "checkout/sessions?limit=1", "", "").is(200, other.text("id"), `"has_more":true`)
	r.stripe("GET", "checkout/sessions?limit=1&starting_after="+other.text("id"), "", "").is(200, open.text("id"), `"has_more":false`)
	search := "payment_intents/search?query=" + url.QueryEscape("metadata['tollgate_reference']:'ref'")
	r.stripe("GET", search, "", "").is(200, `"data":[]`)
	r.passed.Store(int64(24 * time.Hour))
	r.stripe("GET", search, "", "").is(200, id)
	r.stripe("GET", "checkout/sessions?status=expired", "", "").is(200, other.text("id"))
}

func TestStatementsAfterARestart(t *testing.T) {
	r := newRig(t)
	r.generic("POST", "payments", r.payment("paid", "")).is(200)
	r.generic("POST", "payments", r.payment("unpaid", "simulate:decline")).is(200)
	r.generic("POST", "refunds", `{"reference":"back","payment_reference":"paid","amount":56,"currency":"USD"}`).is(200)
	id := r.stripe("POST", "payment_intents", "", intent).text("id")
	r.stripe("POST", "refunds", "", "amount=200&metadata[tollgate_reference]=back&payment_intent="+id).is(200)
	qr := r.alipay("trade.precreate", trade).text("alipay_trade_precreate_response", "qr_code")
	r.alipay("trade.close", trade).is(200, "ACQ.TRADE_NOT_EXIST")
	r.do("POST", qr, "").is(200, "Paid")
	r.passed.Store(int64(time.Hour)) // Midnight in Beijing.
	r.alipay("trade.refund", `{"out_trade_no":"order1","out_request_no":"back","refund_amount":19.9}`).is(200, `"fund_change":"Y"`)
	r.shutDown()
	r.start()

	r.generic("GET", "statements/2026-03-03", "").is(404)
	want := "type,reference,channel_id,amount,currency,fee,time\npayment,paid,sim_paid,1234.56,USD,12.65,2026-03-02T15:00:00Z\n" +
		"refund,back,sim_back,0.56,USD,0.00,2026-03-02T15:00:00Z\n"
	if got := r.generic("GET", "statements/2026-03-02", "").body; got != want {
		t.Errorf("got %s", got)
	}

	run := r.stripe("POST", "reporting/report_runs", "", "report_type="+reportTypes[0]+"&parameters[interval_start]=0&parameters[interval_end]=1772496000"+
		"&parameters[columns][0]=net&parameters[columns][1]=payment_metadata[tollgate_reference]&parameters[columns][2]=refund_metadata[tollgate_reference]")
	link := r.stripe("GET", "reporting/report_runs/"+run.is(200, "pending").text("id"), "", "").text("result", "url")
	r.do("GET", link, "").is(401)
	r.do("GET", link, "", "Authorization", "Bearer "+secret).is(200, "]\n0.00,ref,\n-2.00,ref,back\n")

	r.alipay("trade.query", trade).is(200, "TRADE_CLOSED")
	bill := func(date string) answer {
		return r.alipay("data.dataservice.bill.downloadurl.query", `{"bill_type":"trade","bill_date":"`+date+`"}`)
	}
	bill("2026-03-01").is(200, "NO_BILL_DATA")
	bill("2026-03-04").is(200, "BILL_NOT_EXIST")
	for date, parts := range map[string][]string{
		"2026-03-02": {",order1\t,交易\t,茶， tea,", ",19.90,19.90,", ",-0.20,", "#交易合计：1笔，商家实收共19.90元", "#退款合计：0笔"},
		"2026-03-03": {",order1\t,退款\t,", ",2026-03-03 00:00:00,", ",back\t,0.20,", "#交易合计：0笔", "商家实收退款共-19.90元"},
	} {
		link = bill(date).text("alipay_data_dataservice_bill_downloadurl_query_response", "bill_download_url")
		packed := r.do("GET", link, "").is(200).body
		entry := must(zip.NewReader(strings.NewReader(packed), int64(len(packed)))).File[1]
		text := must(simplifiedchinese.GBK.NewDecoder().String(entry.Name + string(must(io.ReadAll(must(entry.Open()))))))
		answer{t: t, body: text}.is(0, append(parts, "_业务明细.csv#支付宝业务明细查询\r\n")...)
		if lines := strings.Split(text, "\r\n"); len(lines) != 11 || strings.Count(lines[4], ",") != 24 || strings.Count(lines[5], ",") != 24 || strings.Contains(text, "%!") {
			t.Errorf("got %s", text)
		}
	}
	r.passed.Add(int64(linkLife))
	r.do("GET", link, "").is(404)
}

func TestWechatCodesAndBill(t *testing.T) {
	r := newRig(t)
	create := func(body string) answer { return r.wechat("POST", "v3/pay/transactions/native", body) }
	old, code := create(order).text("code_url"), create(order).text("code_url")
	create(strings.Replace(order, "1990", "1", 1)).is(403, "OUT_TRADE_NO_USED")
	r.do("POST", old, "").is(200, "expired")
	r.do("POST", code, "").is(200, "Paid")
	r.wechat("POST", "v3/refund/domestic/refunds", `{"out_trade_no":"order1","out_refund_no":"back","amount":{"refund":1000,"total":1990,"currency":"CNY"}}`).is(200)

	r.wechat("GET", "v3/bill/tradebill?bill_date=2026-03-03", "").is(400, "STATEMENT_CREATING")
	bill := r.wechat("GET", "v3/bill/tradebill?bill_date=2026-03-02&tar_type=GZIP", "")
	create(strings.NewReplacer("order1", "order2", "tea", "simulate:paid").Replace(order)).is(200) // Too late for that hash.
	text := must(io.ReadAll(must(gzip.NewReader(strings.NewReader(r.wechat("GET", bill.text("download_url"), "").body)))))
	lines := bytes.Split(text, []byte("\r\n"))
	if fmt.Sprintf("%x", sha1.Sum(text)) != bill.text("hash_value") || len(lines) != 6 || bytes.Count(lines[1], []byte(",")) != 26 ||
		string(lines[4]) != "`2,`19.90,`10.00,`0.00,`0.10000,`19.90,`10.00" {
		t.Errorf("got %s", text)
	}
}

func TestCallbackScenarios(t *testing.T) {
	r := newRig(t)
	hear := func(parts ...string) {
		t.Helper()
		testkit.Eventually(t, "the channel calls back", func() bool { return len(r.callbacks) > 0 })
		answer{t: t, body: <-r.callbacks}.is(0, parts...)
	}
	r.generic("POST", "payments", r.payment("lost", "simulate:lost_callback")).is(200, pending)
	r.generic("GET", "payments/lost", "").is(200, succeeded)
	r.generic("POST", "payments", r.payment("early", "simulate:early_callback")).is(200, pending)
	if len(r.callbacks) != 1 {
		t.Fatalf("%d callbacks came before the answer", len(r.callbacks))
	}
	hear("early", succeeded)
	r.generic("POST", "payments", r.payment("mixed", "simulate:reordered_callback")).is(200, pending)
	hear("mixed", succeeded)
	hear("mixed", pending)

	r.do("PUT", "faults", `{"duplicate_callback":1,"fault":1}`).is(200)
	r.generic("POST", "payments", r.payment("twice", "")).is(200, declined, `"faulty":true`)
	hear("twice", declined)
	hear("twice", declined)
}

func TestFaultsAreSeeded(t *testing.T) {
	r := newRig(t)
	for _, bad := range []string{`{"hang":0.6,"refuse":0.6}`, `{"hang":-1}`, `{"latency_ms":-1}`, `{"hnag":1}`, ``} {
		r.do("PUT", "faults", bad).is(400, "error")
	}
	run := func(name string, seed uint64) (statuses []int) {
		must(0, r.SetFaults("c", Faults{Seed: seed, Refuse: 0.3, Charge502: 0.3}))
		for i := range 40 {
			statuses = append(statuses, r.generic("POST", "payments", r.payment(name+strconv.Itoa(i), "")).status)
		}
		return statuses
	}
	first, second := run("a", 1), run("b", 1)
	r.holds(2 * len(slices.DeleteFunc(slices.Clone(first), func(status int) bool { return status == 400 })))
	if kinds := slices.Compact(slices.Sorted(slices.Values(first))); !slices.Equal(first, second) || slices.Equal(first, run("c", 2)) || len(kinds) != 3 {
		t.Errorf("got %v and then %v", first, second)
	}
	r.do("PUT", "faults", `{"rate_limit":1}`).is(200)
	testkit.Eventually(t, "a call is over the limit", func() bool { return r.generic("GET", "payments/a", "").status == 429 })
	r.do("PUT", "faults", `{}`).is(200)
	r.generic("POST", "payments", r.payment("healed", "")).is(200, succeeded)
}

func TestPayerPageKeepsTextInert(t *testing.T) {
	r := newRig(t)
	link := r.generic("POST", "payments", r.payment("a b", "<script>alert(1)</script> simulate:action")).text("action", "url")
	shown := r.do("GET", link, "").is(200, "$1,234.56", "&lt;script&gt;", ">Pay<")
	done := r.do("POST", link, "outcome=decline").is(200, "Declined")
	if both := shown.body + done.body; strings.Contains(both, "<script") || strings.Contains(both, "Return to") {
		t.Errorf("got %s", both)
	}
	r.do("POST", link, "outcome=pay").is(200, "Declined")
	r.do("GET", "payer/nobody", "").is(404)
}

func TestNothingIsAnsweredOnceTheBooksFail(t *testing.T) {
	r := newRig(t)
	r.mu.Lock()
	must(0, r.books.file.Close())
	r.books.file = must(os.Open(r.config.Books)) // For reading only.
	r.mu.Unlock()
	r.generic("POST", "payments", r.payment("ref", "")).is(500)
	r.generic("GET", "payments/ref", "").is(500)
}

func TestWriteKeysKeepsPrivateKeys(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS(keysDir)))
	must(0, WriteKeys(dir))
	before := must(readKeys(keysDir))
	if !must(readKeys(dir)).root.Equal(before.root) {
		t.Error("a full folder was written again")
	}
	must(0, os.Remove(filepath.Join(dir, "merchant.crt")))
	must(0, WriteKeys(dir))
	after := must(readKeys(dir))
	must(0, after.merchant.CheckSignatureFrom(after.root))
	must(0, after.platform.CheckSignatureFrom(after.root))
	if !after.private.Equal(before.private) || !after.signedByMerchant("text", merchant.sign("text")) {
		t.Error("a private key was replaced")
	}
}
