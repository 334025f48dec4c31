package conformance

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/rsakey"
)

const signedAt = 1800000000

// A notifier makes one protocol's callbacks without the simulator, so that they can hold anything.
type notifier struct {
	channels.Adapter
	header  string                                        // With $sig for the signature.
	sign    func(content string) (body, signature string) // The body may have $sig too.
	payment string                                        // The content that says r1 has been paid 19.90 CNY.
}

func (n *notifier) hear(header, body, signature string) (channels.Observation, error) {
	sent := http.Header{}
	for line := range strings.Lines(strings.ReplaceAll(header, "$sig", signature)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		sent.Add(name, value)
	}
	seen, _, err := n.Callback(sent, []byte(strings.ReplaceAll(body, "$sig", url.QueryEscape(signature))), clock.Time(signedAt*1000))
	seen.Received = nil
	return seen, err
}

func notifiers(f *testing.F) map[string]*notifier {
	nothing := httptest.NewServer(http.NotFoundHandler()) // An unknown serial has WeChat Pay's adapter ask for certificates.
	f.Cleanup(nothing.Close)
	adapter := func(section string) channels.Adapter {
		a, _, err := load(f, "currencies: [CNY]\n"+strings.ReplaceAll(section, "$url", nothing.URL), time.Now)
		must(f, err)
		return a
	}
	text, err := os.ReadFile(filepath.Join(keys, "platform.key"))
	must(f, err)
	platform, err := x509.ParsePKCS8PrivateKey(rsakey.Blocks(text)[0])
	must(f, err)
	block, err := aes.NewCipher([]byte(secret[:32]))
	must(f, err)
	gcm, err := cipher.NewGCM(block)
	must(f, err)
	withMAC := func(prefix string) func(string) (string, string) {
		return func(content string) (string, string) {
			mac := hmac.New(sha256.New, []byte(secret))
			fmt.Fprint(mac, signedAt, prefix+content)
			return content, fmt.Sprintf("%x", mac.Sum(nil))
		}
	}
	return map[string]*notifier{
		"generic": {
			adapter(protocols[0].section), fmt.Sprintf("Channel-Signature: t=%d,v1=$sig", signedAt), withMAC("\ncallback\n"),
			`{"reference":"r1","id":"c1","status":"succeeded","amount":1990,"currency":"CNY"}`,
		},
		"stripe": {
			adapter(stripeSection), fmt.Sprintf("Stripe-Signature: t=%d,v1=$sig,v0=00", signedAt), withMAC("."),
			`{"type":"payment_intent.succeeded","data":{"object":{"id":"c1","amount":1990,"currency":"cny","metadata":{"tollgate_reference":"r1"}}}}`,
		},
		"alipay": {
			adapter(alipaySection + alipayKey + "}"), "",
			func(content string) (string, string) {
				form, _ := url.ParseQuery(content)
				var pairs []string
				for _, name := range slices.Sorted(maps.Keys(form)) {
					if value := form.Get(name); value != "" && name != "sign" && name != "sign_type" {
						pairs = append(pairs, name+"="+value)
					}
				}
				return "sign=$sig&sign_type=RSA2&" + content, rsakey.Sign(platform.(*rsa.PrivateKey), strings.Join(pairs, "&"))
			},
			"app_id=2021000000000001&gmt_create=1&gmt_payment=2&out_trade_no=r1&subject=a+%26+b&total_amount=19.90&trade_no=c1&trade_status=TRADE_CLOSED",
		},
		"wechat": {
			adapter(wechatSection + wechatKey + "}"),
			fmt.Sprintf("Wechatpay-Timestamp: %d\nWechatpay-Nonce: n\nWechatpay-Serial: PUB_KEY_ID_01\nWechatpay-Signature: $sig", signedAt),
			func(content string) (string, string) { // The envelope, a line break, and what is sealed in it.
				body, resource, _ := strings.Cut(content, "\n")
				body = strings.Replace(body, "$sealed", base64.StdEncoding.EncodeToString(gcm.Seal(nil, []byte("twelve bytes"), []byte(resource), nil)), 1)
				return body, rsakey.Sign(platform.(*rsa.PrivateKey), fmt.Sprintf("%d\nn\n%s\n", signedAt, body))
			},
			`{"event_type":"TRANSACTION.SUCCESS","resource":{"ciphertext":"$sealed","nonce":"twelve bytes"}}` + "\n" +
				`{"mchid":"1900000001","out_trade_no":"r1","transaction_id":"c1","trade_state":"SUCCESS","amount":{"total":1990,"payer_total":1}}`,
		},
	}
}

var paid = channels.Observation{Outcome: succeeded, Reference: "r1", ChannelID: "c1", Amount: 1990, Currency: "CNY"}

// Nothing passes without the channel's signature, and with that of one notice nothing else can be said.
func FuzzUnsignedCallback(f *testing.F) {
	all, signatures := notifiers(f), map[string]string{}
	names := slices.Sorted(maps.Keys(all))
	for i, name := range names {
		var body string
		body, signatures[name] = all[name].sign(all[name].payment)
		f.Add(uint8(i), all[name].header, body)
		f.Add(uint8(i), all[name].header, strings.Replace(body, "&gmt_payment=", "%26gmt_payment%3D", 1)) // It signs the same text.
	}
	f.Fuzz(func(t *testing.T, which uint8, header, body string) {
		name := names[int(which)%len(names)]
		if seen, err := all[name].hear(header, body, ""); err == nil {
			t.Errorf("%s took %+v with no signature", name, seen)
		}
		if seen, err := all[name].hear(header, body, signatures[name]); err == nil && !reflect.DeepEqual(seen, paid) {
			t.Errorf("%s took %+v under another notice's signature", name, seen)
		}
	})
}

// fuzzSigned checks that a success is never claimed unless the content, as read by says, has it with that reference and amount.
func fuzzSigned(f *testing.F, name string, says func(content string) (isSuccess bool, reference, amount string), seeds ...string) {
	n := notifiers(f)[name]
	for _, seed := range append(seeds, n.payment) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, "$sig") {
			return
		}
		body, signature := n.sign(content)
		seen, err := n.hear(n.header, body, signature)
		if content == n.payment && !reflect.DeepEqual(seen, paid) || err == nil && (seen.Outcome == "" || seen.Outcome == channels.NotSent) {
			t.Fatalf("got %+v, %v", seen, err)
		}
		if isSuccess, reference, amount := says(content); seen.Outcome == succeeded && (!isSuccess || seen.Reference != reference || fmt.Sprint(seen.Amount) != amount) {
			t.Errorf("got %+v, but it says %v, %q, %s", seen, isSuccess, reference, amount)
		}
	})
}

// textAt reads one value with encoding/json. What is absent is empty.
func textAt(content string, path ...string) string {
	raw := json.RawMessage(content)
	for _, name := range path {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(raw, &object)
		raw = object[name]
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

func amountAt(content string, path ...string) string {
	amount, _ := json.Number(textAt(content, path...)).Int64()
	return fmt.Sprint(amount)
}

func FuzzGenericCallback(f *testing.F) {
	fuzzSigned(f, "generic", func(content string) (bool, string, string) {
		return textAt(content, "status") == "succeeded", textAt(content, "reference"), amountAt(content, "amount")
	}, `{"reference":"r1","status":"pending","action":{"type":"redirect","url":"u"}}`, `{"status":"declined","reason":"no","faulty":true}`)
}

func FuzzStripeCallback(f *testing.F) {
	const ours = `"metadata":{"tollgate_reference":"r1"}}}}`
	fuzzSigned(f, "stripe", func(content string) (bool, string, string) {
		kind, object := textAt(content, "type"), textAt(content, "data", "object")
		reference := textAt(object, "metadata", "tollgate_reference")
		if strings.HasPrefix(kind, "checkout.") {
			return textAt(object, "payment_status") == "paid", reference, amountAt(object, "amount_total")
		}
		return kind == "payment_intent.succeeded" || strings.Contains(kind, "refund") && textAt(object, "status") == "succeeded", reference, amountAt(object, "amount")
	}, `{"type":"checkout.session.completed","data":{"object":{"payment_status":"paid","payment_intent":"pi","amount_total":5,`+ours,
		`{"type":"refund.updated","data":{"object":{"status":"succeeded","amount":5,"failure_reason":null,`+ours)
}

func FuzzAlipayCallback(f *testing.F) {
	fuzzSigned(f, "alipay", func(content string) (bool, string, string) {
		form, _ := url.ParseQuery(content)
		status, fen := form.Get("trade_status"), new(big.Rat)
		if yuan := form.Get("total_amount"); !strings.ContainsAny(yuan, "eEpP") { // An exponent can take minutes to work out.
			if _, isNumber := fen.SetString(yuan + "e2"); !isNumber {
				fen = new(big.Rat)
			}
		}
		isPaid := status == "TRADE_SUCCESS" || status == "TRADE_FINISHED" || status == "TRADE_CLOSED" && form.Get("gmt_payment") != ""
		return isPaid && form.Get("app_id") == "2021000000000001" && form.Get("gmt_refund") == "", form.Get("out_trade_no"), fen.RatString()
	}, "app_id=2021000000000001&out_trade_no=r1&total_amount=1&trade_status=TRADE_SUCCESS&refund_fee=0.00&gmt_refund=")
}

func FuzzWechatCallback(f *testing.F) {
	const envelope = `{"event_type":"REFUND.SUCCESS","resource":{"ciphertext":"$sealed","nonce":"twelve bytes","associated_data":""}}`
	fuzzSigned(f, "wechat", func(content string) (bool, string, string) {
		envelope, resource, _ := strings.Cut(content, "\n")
		isOurs := textAt(resource, "mchid") == "1900000001"
		if strings.HasPrefix(textAt(envelope, "event_type"), "REFUND") {
			return isOurs && strings.Contains(textAt(resource, "refund_status")+textAt(resource, "status"), "SUCCESS"), textAt(resource, "out_refund_no"), amountAt(resource, "amount", "refund")
		}
		state := textAt(resource, "trade_state")
		return isOurs && (state == "SUCCESS" || state == "REFUND"), textAt(resource, "out_trade_no"), amountAt(resource, "amount", "total")
	}, envelope+"\n"+`{"mchid":"1900000001","out_refund_no":"r2","refund_status":"SUCCESS","amount":{"total":1990,"refund":5}}`, `{"resource":{}}`)
}
