// Package alipay speaks Alipay's gateway protocol, in public-key or certificate mode.
//
// A trade does not exist until its payer has scanned the code or logged in, and until then it cannot be closed either.
// So "no such trade" is never final here: it is time_expire that ends a charge that nobody has looked at.
package alipay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/money"
	"tollgate/internal/outbound"
	"tollgate/internal/rsakey"
)

// An Adapter calls Alipay as one application.
type Adapter struct {
	config *Config
	client *outbound.Client
	now    func() time.Time
}

// New returns the adapter for a checked config.
func New(config *Config, now func() time.Time) *Adapter {
	return &Adapter{config, outbound.New(&config.Trust), now}
}

const (
	fen          = 2 // Decimals.
	longestTitle = 256
	noTrade      = "TRADE_NOT_EXIST"
)

var (
	// After these, only a query tells how the trade stands.
	tradeExists = []string{"TRADE_HAS_SUCCESS", "TRADE_HAS_CLOSE", "TRADE_HAS_FINISHED", "CONTEXT_INCONSISTENT", "TRADE_STATUS_ERROR", "REASON_TRADE_STATUS_INVALID", "REASON_ILLEGAL_STATUS"}
	// These are about one payment's amount, title or expiry.
	unfit = []string{"INVALID_PARAMETER", "TOTAL_FEE_EXCEED", "EXIST_FORBIDDEN_WORD"}
	// After any other failure of a refund, money may have moved.
	refundRefusals = []string{
		"INVALID_PARAMETER", "ACCESS_FORBIDDEN", "SELLER_BALANCE_NOT_ENOUGH", "REFUND_AMT_NOT_EQUAL_TOTAL", "REASON_TRADE_REFUND_FEE_ERR",
		"TRADE_NOT_ALLOW_REFUND", "TRADE_HAS_FINISHED", "TRADE_HAS_CLOSE", "TRADE_STATUS_ERROR", noTrade,
	}
)

// Pay implements channels.Adapter. For a page it calls nobody: the payer's browser carries the signed request.
func (a *Adapter) Pay(ctx context.Context, c *channels.Charge) channels.Observation {
	product := products[a.config.Product]
	content := fields{
		"out_trade_no": c.Reference, "total_amount": money.Format(c.Amount, fen), "subject": c.Title(longestTitle),
		"product_code": product.code, "time_expire": inChina(c.ExpiresAt.Std()),
	}
	if a.config.Product != qr {
		form, record := a.signed(product.method, content, fields{"notify_url": c.CallbackURL, "return_url": c.ReturnURL})
		action := &channels.Action{Type: "redirect", URL: a.config.URL + "?" + form.Encode()}
		return channels.Observation{Outcome: channels.Pending, Reference: c.Reference, ChannelID: c.Reference, Action: action, Sent: record}
	}

	said, seen := a.call(ctx, c.Reference, product.method, content, fields{"notify_url": c.CallbackURL})
	switch {
	case said.Code == accepted && said.QRCode != "":
		seen.Outcome, seen.ChannelID, seen.Action = channels.Pending, c.Reference, &channels.Action{Type: "qr_code", URL: said.QRCode}
	case said.unverified != "": // A wrong key or a rate limit. Whatever became of the call, no payer has its code.
		seen.Outcome = channels.Refused
	case said.is(tradeExists...):
		return a.Query(ctx, c).After(seen)
	case said.Code == businessFailed && !said.is("SYSTEM_ERROR"):
		seen.Outcome, seen.Unfit = channels.Refused, said.is(unfit...)
	}
	return seen
}

// Query implements channels.Adapter.
func (a *Adapter) Query(ctx context.Context, c *channels.Charge) channels.Observation {
	said, seen := a.call(ctx, c.Reference, "alipay.trade.query", fields{"out_trade_no": c.Reference}, nil)
	switch {
	case said.is(noTrade):
		seen.Outcome = channels.NotFound
	case said.Code != accepted:
	case said.TradeStatus == "WAIT_BUYER_PAY":
		seen.Outcome = c.Unpaid(a.now())
	default:
		said.ending(&seen)
	}
	return seen
}

// ending reads the status of a trade that no longer waits for its payer.
func (r *result) ending(seen *channels.Observation) {
	seen.ChannelID = r.TradeNo
	switch closed := r.TradeStatus == "TRADE_CLOSED"; {
	case closed && r.PaidAt == "":
		seen.Outcome = channels.Closed
	case closed, r.TradeStatus == "TRADE_SUCCESS", r.TradeStatus == "TRADE_FINISHED": // A full refund closes a paid trade.
		succeed(seen, r.TotalAmount)
	default:
		seen.Reason = "unreadable"
	}
}

func succeed(seen *channels.Observation, yuan string) {
	amount, err := money.Parse(yuan, fen)
	if err != nil {
		seen.Reason = "unreadable"
		return
	}
	seen.Outcome, seen.Amount, seen.Currency = channels.Succeeded, amount, channels.Yuan
}

// Close implements channels.Adapter. It does not use alipay.trade.cancel, which would refund a payer who got there first.
func (a *Adapter) Close(ctx context.Context, c *channels.Charge) channels.Observation {
	said, seen := a.call(ctx, c.Reference, "alipay.trade.close", fields{"out_trade_no": c.Reference}, nil)
	switch {
	case said.Code == accepted:
		seen.Outcome, seen.ChannelID = channels.Closed, said.TradeNo
	case said.is(noTrade):
		seen.Outcome = channels.NotFound
	case said.Code == businessFailed:
		return a.Query(ctx, c).After(seen)
	}
	return seen
}

// Refund implements channels.Adapter.
func (a *Adapter) Refund(ctx context.Context, r *channels.Refund) channels.Observation {
	content := fields{"out_trade_no": r.ChargeReference, "out_request_no": r.Reference, "refund_amount": money.Format(r.Amount, fen)}
	said, seen := a.call(ctx, r.Reference, "alipay.trade.refund", content, nil)
	switch {
	case said.Code == accepted && said.FundChange == "Y": // The answer's refund_fee is the sum of all the trade's refunds.
		succeed(&seen, content["refund_amount"])
	case said.Code == accepted: // A repeat, or one that is under way. A query will tell.
		seen.Outcome = channels.Pending
	case said.is(refundRefusals...):
		seen.Outcome = channels.Refused
	}
	return seen
}

// QueryRefund implements channels.Adapter. Alipay does not tell a failed refund from one that never arrived.
func (a *Adapter) QueryRefund(ctx context.Context, r *channels.Refund) channels.Observation {
	content := fields{"out_trade_no": r.ChargeReference, "out_request_no": r.Reference}
	said, seen := a.call(ctx, r.Reference, "alipay.trade.fastpay.refund.query", content, nil)
	switch {
	case said.RefundStatus == "REFUND_SUCCESS" && said.OutRequestNo == r.Reference:
		succeed(&seen, said.RefundAmount)
	case said.Code == accepted && said.RefundStatus == "", said.is(noTrade):
		seen.Outcome = channels.NotFound
	}
	return seen
}

// Callback implements channels.Adapter. A notice has no age limit: Alipay sets none, and resends for a day.
func (a *Adapter) Callback(_ http.Header, body []byte, _ clock.Time) (channels.Observation, channels.Receipt, error) {
	form, err := url.ParseQuery(string(body))
	signature := form.Get("sign")
	form.Del("sign")
	form.Del("sign_type")
	signed := canonical(form)
	if err != nil || !rsakey.Verify(a.config.theirs, signed, signature) {
		return channels.Observation{}, channels.Receipt{}, errors.New("sign is missing or wrong")
	}
	if !readsOneWay(signed, form) {
		return channels.Observation{}, channels.Receipt{}, errors.New("the notice's fields are not divided as they were signed")
	}
	// Alipay's key may sign for other merchants too, and they choose their own out_trade_no.
	if seller := a.config.SellerID; form.Get("app_id") != a.config.AppID || seller != "" && form.Has("seller_id") && form.Get("seller_id") != seller {
		return channels.Observation{}, channels.Receipt{}, errors.New("the notice is for another app_id or seller_id")
	}

	seen := channels.Observation{Outcome: channels.Unrelated, Reference: form.Get("out_trade_no"), Received: body}
	said := result{TradeNo: form.Get("trade_no"), TradeStatus: form.Get("trade_status"), TotalAmount: form.Get("total_amount"), PaidAt: form.Get("gmt_payment")}
	// News of a refund comes in the same form, with only the trade's running total, so refunds are left to queries.
	ofRefund := form.Get("out_biz_no")+form.Get("gmt_refund") != "" || nonzero(form.Get("refund_fee"))
	if !ofRefund && said.TradeStatus != "" && said.TradeStatus != "WAIT_BUYER_PAY" {
		seen.Outcome = channels.Unknown
		said.ending(&seen)
	}
	return seen, channels.Receipt{ContentType: "text/plain", Body: []byte("success")}, nil
}

// heeded are the fields of a notice that Callback reads.
var heeded = []string{
	"app_id", "seller_id", "out_trade_no", "trade_no", "trade_status", "total_amount", "gmt_payment", "out_biz_no", "gmt_refund", "refund_fee",
}

// readsOneWay reports whether the signed text agrees with the form on every field that is heeded. That text escapes nothing,
// so anyone who has a notice can fold one field into the value before it, or split a value in two, and the signature stays good.
func readsOneWay(signed string, form url.Values) bool {
	for pair := range strings.SplitSeq(signed, "&") {
		if name, value, _ := strings.Cut(pair, "="); slices.Contains(heeded, name) && form.Get(name) != value {
			return false
		}
	}
	return true
}

func nonzero(yuan string) bool {
	amount, _ := money.Parse(yuan, fen)
	return amount != 0
}

// Statement implements channels.Adapter. It writes the zip.
func (a *Adapter) Statement(ctx context.Context, day time.Time, to io.Writer) error {
	content := fields{"bill_type": "trade", "bill_date": day.Format(time.DateOnly)}
	said, seen := a.call(ctx, "", "alipay.data.dataservice.bill.downloadurl.query", content, nil)
	switch {
	case said.is("NO_BILL_DATA"), said.BillURL == "" && said.BillFileCode == "EMPTY_DATA_WITH_BILL_FILE":
		return nil
	case said.is("BILL_NOT_EXIST"):
		return channels.ErrNoStatementYet
	case said.Code != accepted:
		return fmt.Errorf("ask Alipay for the statement: %s", seen.Reason)
	}
	link, err := channels.StatementLink(said.BillURL, a.config.URL, "alipay.com", "alipaydev.com") // It lasts 30 seconds.
	if err != nil {
		return err
	}
	return channels.Download{Link: link}.Read(ctx, a.client, func(file io.Reader) error {
		zip := bufio.NewReader(file)
		if magic, _ := zip.Peek(2); string(magic) != "PK" { // There is no hash, and an empty answer must not pass for an empty day.
			return errors.New("download the statement: what Alipay sent is not a zip")
		}
		return channels.CopyStatement(to, zip)
	})
}
