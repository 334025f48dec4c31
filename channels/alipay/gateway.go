package alipay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate/channels"
	"tollgate/internal/outbound"
	"tollgate/internal/rsakey"
)

// fields are a call's biz_content, or its other parameters.
type fields map[string]string

// signed returns a call's parameters, and the record of them, which lacks the signature.
func (a *Adapter) signed(method string, content, extra fields) (form url.Values, record []byte) {
	business, _ := json.Marshal(content, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // Strings cannot fail.
	all := fields{
		"app_id": a.config.AppID, "method": method, "format": "JSON", "charset": "utf-8", "sign_type": "RSA2", "version": "1.0",
		"timestamp": inChina(a.now()), "biz_content": string(business), "app_cert_sn": a.config.appSN, "alipay_root_cert_sn": a.config.rootSN,
	}
	maps.Copy(all, extra)
	form = url.Values{}
	for name, value := range all {
		if value != "" {
			form.Set(name, value)
		}
	}
	text := canonical(form)
	form.Set("sign", rsakey.Sign(a.config.ours, text))
	return form, []byte(text)
}

// canonical is the text that a signature covers.
func canonical(form url.Values) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if value := form.Get(name); value != "" {
			pairs = append(pairs, name+"="+value)
		}
	}
	return strings.Join(pairs, "&")
}

func inChina(t time.Time) string { return t.In(channels.China.Location()).Format(time.DateTime) }

// A result is what any method answers. It is empty unless Alipay has signed it.
type result struct {
	unverified string // The code of an answer that was readable, but not signed with the key that we have.

	Code         string `json:"code"`
	SubCode      string `json:"sub_code"`
	OutTradeNo   string `json:"out_trade_no"`
	OutRequestNo string `json:"out_request_no"`
	TradeNo      string `json:"trade_no"`
	TradeStatus  string `json:"trade_status"`
	TotalAmount  string `json:"total_amount"`
	PaidAt       string `json:"send_pay_date"`
	QRCode       string `json:"qr_code"`
	FundChange   string `json:"fund_change"`
	RefundStatus string `json:"refund_status"`
	RefundAmount string `json:"refund_amount"`
	BillURL      string `json:"bill_download_url"`
	BillFileCode string `json:"bill_file_code"`
}

const (
	accepted       = "10000"
	businessFailed = "40004"
)

// gatewayRefusals are the codes of a call that was turned away before its method ran.
var gatewayRefusals = []string{"20001", "40001", "40002", "40003", "40005", "40006"}

// is reports whether the call failed for one of these causes, which are written without a prefix like "ACQ.".
func (r *result) is(causes ...string) bool {
	return r.Code != accepted && slices.Contains(causes, strings.ToUpper(r.cause()))
}

func (r *result) cause() string {
	return strings.ToLower(cmp.Or(r.SubCode[strings.LastIndexByte(r.SubCode, '.')+1:], r.Code))
}

// call makes one call. Its observation holds what is true of any method, for the caller to improve on.
func (a *Adapter) call(ctx context.Context, reference, method string, content, extra fields) (result, channels.Observation) {
	form, record := a.signed(method, content, extra)
	answer, err := a.post(ctx, form)
	if err != nil {
		seen := channels.Silence(err)
		seen.Reference, seen.Sent = reference, record
		return result{}, seen
	}
	seen := channels.Observation{Outcome: channels.Unknown, Reference: reference, Sent: record, Received: answer.Body}
	said, doubt := a.verified(method, answer)
	switch {
	case doubt != "":
		seen.Reason = doubt
	case said.OutTradeNo != "" && said.OutTradeNo != content["out_trade_no"]:
		said, seen.Reason = result{}, "answer_for_another_trade"
	case slices.Contains(gatewayRefusals, said.Code):
		seen.Outcome, seen.Reason = channels.Refused, said.cause()
	case said.Code != accepted:
		seen.Reason = said.cause()
	}
	return said, seen
}

func (a *Adapter) post(ctx context.Context, form url.Values) (outbound.Answer, error) {
	// The gateway looks in the query for the charset of the body.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.config.URL+"?charset=utf-8", strings.NewReader(form.Encode()))
	if err != nil {
		return outbound.Answer{}, errors.Join(outbound.ErrNotSent, err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded;charset=utf-8")
	return a.client.Send(request)
}

// verified reads an answer, or says why it cannot be believed. The signature covers the result's bytes as they came.
func (a *Adapter) verified(method string, answer outbound.Answer) (said result, doubt string) {
	var envelope struct {
		Sign   string                    `json:"sign"`
		CertSN string                    `json:"alipay_cert_sn"`
		Rest   map[string]jsontext.Value `json:",embed"`
	}
	lenient := jsontext.AllowInvalidUTF8(true) // The gateway's own messages may be in GBK.
	if answer.Status != http.StatusOK || json.Unmarshal(answer.Body, &envelope, lenient) != nil {
		return result{}, channels.Unusable(answer.Status)
	}
	raw, found := envelope.Rest[strings.ReplaceAll(method, ".", "_")+"_response"]
	if !found {
		raw = envelope.Rest["error_response"]
	}
	readable := json.Unmarshal(raw, &said, lenient) == nil
	switch genuine := rsakey.Verify(a.config.theirs, string(raw), envelope.Sign); {
	case !genuine && a.config.alipaySN != "" && envelope.CertSN != "" && envelope.CertSN != a.config.alipaySN:
		return result{unverified: said.Code}, "signed_under_another_certificate"
	case !genuine:
		return result{unverified: said.Code}, "unverified_answer"
	case !readable:
		return result{}, channels.Unusable(answer.Status)
	}
	return said, ""
}
