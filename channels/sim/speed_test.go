package sim

import (
	"io"
	"strconv"
	"testing"

	"github.com/valyala/fasthttp"
)

// BenchmarkGenericPayment leaves out the socket, and includes signing the call.
func BenchmarkGenericPayment(b *testing.B) {
	r := newRig(b)
	var ctx fasthttp.RequestCtx
	ctx.Request.SetRequestURI("/c/payments")
	ctx.Request.Header.SetMethod("POST")
	for i := 0; b.Loop(); i++ {
		ctx.Request.SetBodyString(`{"reference":"r` + strconv.Itoa(i) + `","order_no":"o","amount":1999,"currency":"USD","method":"card","expires_at":"2030-01-01T00:00:00Z"}`)
		ctx.Request.Header.Set("Channel-Signature", r.genericSignature(stampAt(0), "POST /c/payments", ctx.PostBody()))
		if r.handle(&ctx); ctx.Response.StatusCode() != 200 {
			b.Fatal(ctx.Response.String())
		}
	}
}

func BenchmarkStatementOf200000(b *testing.B) {
	r := newRig(b)
	now := r.now()
	for i := range 200_000 {
		r.books.hold(&Item{
			Channel: "c", Protocol: generic, Reference: strconv.Itoa(i), Status: succeeded, Amount: 1999, Currency: "CNY",
			CompletedAt: now.UnixMilli() + int64(i), Details: &Details{},
		})
	}
	c := &call{Server: r.Server, channel: "c", protocol: generic}
	for name, write := range map[string]func([]row){
		generic: func(rows []row) { writeGenericStatement(io.Discard, rows, beijing) },
		alipay:  func(rows []row) { writeAlipayBill(io.Discard, rows, now, now) },
		wechat:  func(rows []row) { writeWechatBill(io.Discard, rows, "") },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				write(must(c.rows(now, now.AddDate(0, 0, 1))))
			}
		})
	}
}
