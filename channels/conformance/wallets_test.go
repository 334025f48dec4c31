package conformance

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
)

func TestAWalletsAnswerCountsOnlyIfSigned(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("action")
		r.visit(r.step(r.Pay, c, pending).Action)
		for _, meddle := range []meddler{
			func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
				relay(w, pass(), "WAIT_BUYER_PAY", "TRADE_SUCCESS", "NOTPAY", "SUCCESS")
			},
			func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
				answer := pass()
				answer.Header().Set("Wechatpay-Signature", "WECHATPAY/SIGNTEST/"+answer.Header().Get("Wechatpay-Signature"))
				relay(w, answer, `"sign"`, `"sigh"`)
			},
			says(http.StatusNotFound, `{"code":"ORDER_NOT_EXIST"}`),
			says(http.StatusOK, `{"error_response":{"code":"40004","sub_code":"ACQ.TRADE_NOT_EXIST"}}`),
		} {
			r.meddling(meddle, func() { r.step(r.Query, c, unknown) })
		}

		var another atomic.Pointer[httptest.ResponseRecorder]
		paid := r.pay(r.charge(""))
		r.meddling(func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
			another.CompareAndSwap(nil, pass())
			relay(w, another.Load())
		}, func() {
			r.step(r.Query, paid, succeeded)
			r.step(r.Query, c, unknown)
		})
	}, "alipay", "wechat")
}

func TestAWrongKeyLetsAnotherChannelTry(t *testing.T) {
	each(t, func(r *rig) {
		paid := r.pay(r.charge(""))
		for _, whose := range []string{"/merchant", "/platform"} {
			wrong, _ := r.another("$keys"+whose, otherKeys+whose)
			seen := r.step(wrong.Pay, r.charge(""), refused)
			if r.judged(seen, channels.TurnedAway); seen.Action != nil {
				r.t.Errorf("with the wrong key of %s, the payer is given %v", whose, seen.Action)
			}
			if whose == "/platform" { // A refund needs no payer, so it has been made.
				r.want(wrong.Refund(r.t.Context(), r.refund(paid, 1)), unknown)
			}
		}
	}, "alipay key", "alipay certificates", "wechat key", "wechat h5")
}

func TestWeChatsTestSignatureEndsNoPayment(t *testing.T) {
	each(t, func(r *rig) {
		r.meddling(func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
			answer := pass()
			answer.Header().Set("Wechatpay-Signature", "WECHATPAY/SIGNTEST/AAAA")
			relay(w, answer)
		}, func() { r.step(r.Pay, r.charge(""), unknown) })
	}, "wechat key")
}

func TestWeChatDeclineWaitsForItsClose(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		r.finish(r.step(r.Pay, c, pending).Action, "decline")
		r.meddling(on("/close", dropped), func() { r.step(r.Query, c, unknown) })
		r.step(r.Query, c, declined)
		r.step(r.Query, c, closed)
	}, "wechat")
}

func TestAWalletsDownloadIsChecked(t *testing.T) {
	each(t, func(r *rig) {
		day := r.today()
		r.pay(r.charge(""))
		var calls atomic.Int64
		r.meddling(func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
			if calls.Add(1) == 1 {
				relay(w, pass())
				return
			}
			other := gzip.NewWriter(w)
			_, _ = io.WriteString(other, "another file")
			_ = other.Close()
		}, func() {
			err := r.Statement(r.t.Context(), day, io.Discard)
			if r.today().Equal(day) && (err == nil || !strings.Contains(err.Error(), "hash") && !strings.Contains(err.Error(), "not a zip")) {
				r.t.Errorf("got %v", err)
			}
		})
	}, "alipay key", "wechat key")
}

func TestAlipayCodeThatNobodyHasScannedIsNotClosed(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("action")
		action := r.step(r.Pay, c, pending).Action
		r.step(r.Close, c, notFound)
		r.finish(action, "pay")
		r.step(r.Close, c, succeeded)
	}, "alipay")
}

func TestAlipayNotices(t *testing.T) {
	each(t, func(r *rig) {
		for _, amount := range []int64{100, 1990} { // They say TRADE_SUCCESS and TRADE_CLOSED.
			c := r.pay(r.charge(""))
			r.want(r.Refund(r.t.Context(), r.refund(c, amount)), succeeded)
			r.hear(c.Reference, unrelated)
		}
		n, now := r.heard()[0], clock.At(time.Now())
		if _, receipt, err := r.Callback(n.header, n.body, now); err != nil || string(receipt.Body) != "success" {
			r.t.Errorf("got %q, %v", receipt.Body, err)
		}
		for _, change := range [][]string{{"2021000000000001", "2021000000000002"}, {"app_id:", `seller_id: "1", app_id:`}} {
			stranger, _ := r.another(change...)
			if _, _, err := stranger.Callback(n.header, n.body, now); err == nil {
				r.t.Errorf("a notice passed with %s", change[1])
			}
		}
	}, "alipay key")
}

// rotate restarts the simulator with a new platform key and certificate.
func (r *rig) rotate() {
	dir := r.t.TempDir()
	for name, from := range map[string]string{"merchant.key": keys, "merchant.crt": keys, "root.crt": keys, "platform.key": otherKeys, "platform.crt": otherKeys, "platform.pub": otherKeys} {
		content, err := os.ReadFile(filepath.Join(from, name))
		must(r.t, err)
		must(r.t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	r.stop()
	r.start(dir)
}

func TestAlipaysNewCertificateIsNamed(t *testing.T) {
	each(t, func(r *rig) {
		c := r.pay(r.charge(""))
		r.rotate()
		if seen := r.step(r.Query, c, unknown); seen.Reason != "signed_under_another_certificate" {
			r.t.Errorf("the reason is %s", seen.Reason)
		}
	}, "alipay certificates")
}

func TestWeChatCertificatesRotate(t *testing.T) {
	each(t, func(r *rig) {
		c := r.pay(r.charge(""))
		_, old := r.hear(c.Reference, succeeded)
		r.rotate()
		r.ahead.Store(int64(time.Minute))
		r.step(r.Query, c, succeeded)

		var downloads atomic.Int64
		r.ahead.Add(int64(time.Minute))
		began := time.Now()
		r.meddling(on("/certificates", func(w http.ResponseWriter, _ *http.Request, pass func() *httptest.ResponseRecorder) {
			downloads.Add(1)
			relay(w, pass())
		}), func() {
			for range 20 {
				if _, _, err := r.Callback(old.header, old.body, clock.At(time.Now())); err == nil {
					r.t.Error("a withdrawn certificate is still trusted")
				}
			}
		})
		if most := 1 + int64(time.Since(began)/(5*time.Second)); downloads.Load() > most {
			r.t.Errorf("an unknown serial caused %d downloads", downloads.Load())
		}
	}, "wechat certificates")
}

func TestWeChatWithoutItsCertificates(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		r.meddling(on("/certificates", badGateway), func() { r.step(r.Pay, c, notSent) })
		r.ahead.Store(int64(time.Minute))
		_, n := r.hear(r.pay(c).Reference, succeeded)

		migrating, _ := r.another("app_id:", wechatKey+", app_id:")
		seen, _, err := migrating.Callback(n.header, n.body, clock.At(time.Now()))
		must(r.t, err)
		r.want(seen, succeeded)
	}, "wechat certificates")
}

func TestWeChatH5NeedsThePayersAddress(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		c.PayerIP = ""
		r.judged(r.step(r.Pay, c, refused), channels.Excused)
	}, "wechat h5")
}
