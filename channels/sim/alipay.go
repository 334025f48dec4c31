package sim

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/transform"

	"tollgate/internal/money"
)

const (
	alipayBillPath = "downloadBillFile.resource"
	usualSeller    = "2088000000000000"
	codeLife       = 2 * time.Hour // Of a QR code, at Alipay and at WeChat Pay.
)

// An alipayCall is to Alipay's form gateway. Its problems have Alipay's code as their status, and its sub_code as their code.
type alipayCall struct {
	*call
	params url.Values
	method string
	biz    struct {
		OutTradeNo   string         `json:"out_trade_no"`
		TradeNo      string         `json:"trade_no"`
		OutRequestNo string         `json:"out_request_no"`
		TotalAmount  jsontext.Value `json:"total_amount"` // A string or a number.
		RefundAmount jsontext.Value `json:"refund_amount"`
		Subject      string         `json:"subject"`
		Body         string         `json:"body"`
		ProductCode  string         `json:"product_code"`
		SellerID     string         `json:"seller_id"`
		TimeExpire   string         `json:"time_expire"`
		Passback     string         `json:"passback_params"`
		BillType     string         `json:"bill_type"`
		BillDate     string         `json:"bill_date"`
	}
}

var (
	alipayWords = phrasebook{
		errRefused:     {status: 40004, code: "ACQ.ACCESS_FORBIDDEN"},
		errUnfit:       {status: 40004, code: "ACQ.TOTAL_FEE_EXCEED"},
		errRateLimited: {status: 40005, code: "isv.app-call-limited"},
		errUnpaid:      {status: 40004, code: "ACQ.TRADE_STATUS_ERROR"},
		errTooMuch:     {status: 40004, code: "ACQ.REFUND_AMT_NOT_EQUAL_TOTAL"},
		errNotReady:    {status: 40004, code: "BILL_NOT_EXIST"},
		errNoKeys:      {status: 40002, code: "isv.missing-signature-config"},
		errBroken:      {status: 20000, code: "isp.unknow-error"},
	}
	alipayMessages = map[int]string{
		20000: "Service Currently Unavailable", 40001: "Missing Required Arguments", 40002: "Invalid Arguments", 40004: "Business Failed", 40005: "Call Limited",
	}
	alipayProducts = map[string][]string{
		"alipay.trade.precreate": {"FACE_TO_FACE_PAYMENT", "QR_CODE_OFFLINE"},
		"alipay.trade.page.pay":  {"FAST_INSTANT_TRADE_PAY"},
		"alipay.trade.wap.pay":   {"QUICK_WAP_WAY"},
	}
	alipayNumber = regexp.MustCompile(`^\w{1,64}$`)
	alipayAmount = regexp.MustCompile(`^\d{1,9}(\.\d{1,2})?$`)
	errNoTrade   = failed("ACQ.TRADE_NOT_EXIST", "交易不存在")
)

func failed(subCode, message string) error { return fail(40004, subCode, "%s", message) }

func invalid(message string) error { return failed("ACQ.INVALID_PARAMETER", message) }

// certificateSN is Alipay's name for a certificate.
func certificateSN(c *x509.Certificate) string {
	return fmt.Sprintf("%x", md5.Sum([]byte(c.Issuer.String()+c.SerialNumber.String())))
}

// alipayContent is what a form's signature covers.
func alipayContent(form url.Values) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if value := form.Get(name); name != "sign" && value != "" {
			pairs = append(pairs, name+"="+value)
		}
	}
	return strings.Join(pairs, "&")
}

func (c *alipayCall) admit() (err error) {
	if c.path == alipayBillPath { // The link is all the proof that it asks for.
		return nil
	}
	if c.keys == nil {
		return errNoKeys
	}
	if c.params, err = c.form(); err != nil {
		return fail(40002, "isv.invalid-parameter", "%v", err)
	}
	p := c.params
	for _, name := range []string{"method", "app_id", "charset", "sign_type", "sign", "timestamp", "version", "biz_content"} {
		if p.Get(name) == "" {
			return fail(40001, "isv.missing-"+strings.NewReplacer("sign", "signature", "_", "-").Replace(name), "%s is missing", name)
		}
	}
	c.method = p.Get("method")
	_, badTime := time.Parse(time.DateTime, p.Get("timestamp"))
	certified := p.Has("app_cert_sn") || p.Has("alipay_root_cert_sn")
	for _, check := range []struct {
		ok   bool
		what string
	}{
		{strings.EqualFold(p.Get("charset"), "utf-8"), "charset"},
		{strings.EqualFold(cmp.Or(p.Get("format"), "JSON"), "JSON"), "format"},
		{p.Get("sign_type") == "RSA2", "signature-type"},
		{badTime == nil, "timestamp"},
		{p.Get("version") == "1.0", "version"},
		{!certified || p.Get("app_cert_sn") == certificateSN(c.keys.merchant), "app-cert-sn"},
		{!certified || p.Get("alipay_root_cert_sn") == certificateSN(c.keys.root), "alipay-root-cert-sn"},
		{c.keys.signedByMerchant(alipayContent(p), p.Get("sign")), "signature"},
	} {
		if !check.ok {
			return fail(40002, "isv.invalid-"+check.what, "the %s is wrong", check.what)
		}
	}
	if json.Unmarshal([]byte(p.Get("biz_content")), &c.biz) != nil {
		return invalid("biz_content is malformed")
	}
	return nil
}

func (c *alipayCall) act() (any, error) {
	switch {
	case c.path == alipayBillPath:
		if d, found := c.offered(c.query("token")); found {
			return d.file, nil
		}
		return nil, failed("", "the link has expired")
	case alipayProducts[c.method] != nil:
		return c.create()
	case c.method == "alipay.data.dataservice.bill.downloadurl.query":
		return c.bill()
	}
	act := map[string]func(Item, object) (any, error){
		"alipay.trade.query": c.queryTrade, "alipay.trade.close": c.closeTrade,
		"alipay.trade.refund": c.refundTrade, "alipay.trade.fastpay.refund.query": c.queryRefund,
	}[c.method]
	if act == nil {
		c.method = ""
		return nil, fail(40002, "isv.invalid-method", "there is no such method")
	}
	key := c.biz.OutTradeNo
	if c.biz.TradeNo != "" {
		key = byID(c.biz.TradeNo)
	} else if key == "" {
		return nil, invalid("out_trade_no or trade_no is required")
	}
	trade, known := c.find(key)
	if !known || trade.Unseen || trade.isRefund() { // It does not exist until the payer scans, and so cannot be closed either.
		return nil, errNoTrade
	}
	return act(c.lapse(trade), object{"trade_no": trade.ID, "out_trade_no": trade.Reference})
}

// fen reads an amount of yuan, or returns 0.
func fen(yuan jsontext.Value) int64 {
	text := bytes.Trim(yuan, `"`)
	amount, err := money.Parse(text, 2)
	if err != nil || !alipayAmount.Match(text) {
		return 0
	}
	return amount
}

func yuan(fen int64) string { return money.Format(fen, 2) }

// serial makes an id of 28 digits or so, like those of Alipay and WeChat Pay.
func (c *call) serial(prefix string) string {
	return fmt.Sprintf("%s%s%016d", prefix, inBeijing(c.now().UnixMilli(), "20060102"), c.books.count+1)
}

// create answers a precreate, or a payer whom the merchant has sent here with a signed order.
func (c *alipayCall) create() (any, error) {
	b, now, isQR := &c.biz, c.now(), c.method == "alipay.trade.precreate"
	expires, badTime := now.Add(15*24*time.Hour), error(nil)
	if b.TimeExpire != "" {
		expires, badTime = time.ParseInLocation(time.DateTime, b.TimeExpire, beijing)
	}
	item := c.draft(b.OutTradeNo, fen(b.TotalAmount), "CNY")
	switch {
	case !alipayNumber.MatchString(b.OutTradeNo):
		return nil, invalid("out_trade_no has up to 64 letters, digits and underscores")
	case item.Amount == 0:
		return nil, invalid("total_amount is yuan, from 0.01, with up to two decimals")
	case item.Amount > 100_000_000_00:
		return nil, failed("ACQ.TOTAL_FEE_EXCEED", "total_amount is over 100000000")
	case b.Subject == "" || utf8.RuneCountInString(b.Subject) > 256 || strings.ContainsAny(b.Subject, "/=&"):
		return nil, invalid("subject has 1 to 256 characters, and none of / = &")
	case !slices.Contains(alipayProducts[c.method], b.ProductCode):
		return nil, invalid("product_code must be " + alipayProducts[c.method][0])
	case badTime != nil:
		return nil, invalid("time_expire is written yyyy-MM-dd HH:mm:ss")
	}

	if first, known := c.resent(item.Reference); known {
		switch first = c.lapse(first); {
		case first.Amount != item.Amount || first.Description != b.Subject:
			return nil, failed("ACQ.CONTEXT_INCONSISTENT", "the trade was created with other details")
		case !isQR || first.Status == pending: // The payer's page tells how it stands.
		case alipayStatus(first) == "TRADE_SUCCESS":
			return nil, failed("ACQ.TRADE_HAS_SUCCESS", "the trade has been paid")
		default:
			return nil, failed("ACQ.TRADE_HAS_CLOSE", "the trade has been closed")
		}
	} else {
		if !expires.After(now) {
			return nil, invalid("time_expire has passed")
		}
		item.ID, item.Description, item.Scenario = c.serial("2200"), b.Subject, c.scenario("", b.Subject+" "+b.Body)
		item.CallbackURL, item.ReturnURL, item.ExpiresAt = c.params.Get("notify_url"), c.params.Get("return_url"), expires.UnixMilli()
		if isQR {
			item.ExpiresAt = min(item.ExpiresAt, now.Add(codeLife).UnixMilli())
		}
		item.Details = &Details{
			Product: b.ProductCode, Hosted: true, App: c.params.Get("app_id"), Merchant: cmp.Or(b.SellerID, usualSeller), Passback: b.Passback,
		}
		if _, err := c.charge(item); err != nil {
			return nil, err
		}
	}
	if !isQR {
		return c.payerLink(item), nil
	}
	return object{"out_trade_no": item.Reference, "qr_code": c.payerLink(item)}, nil
}

func alipayStatus(trade Item) string {
	switch {
	case trade.Status == pending:
		return "WAIT_BUYER_PAY"
	case trade.Status == succeeded && trade.Refunded < trade.Amount:
		return "TRADE_SUCCESS"
	}
	return "TRADE_CLOSED" // Never paid, or refunded in full.
}

func (c *alipayCall) queryTrade(trade Item, o object) (any, error) {
	o["trade_status"], o["total_amount"], o["buyer_logon_id"] = alipayStatus(trade), yuan(trade.Amount), "pay***@example.com"
	o["receipt_amount"], o["buyer_pay_amount"] = "0.00", "0.00"
	if trade.Status == succeeded {
		o["send_pay_date"] = inBeijing(trade.CompletedAt, time.DateTime)
		o["receipt_amount"], o["buyer_pay_amount"] = yuan(trade.Amount), yuan(trade.Amount)
	}
	return o, nil
}

func (c *alipayCall) closeTrade(trade Item, o object) (any, error) {
	if trade.Status != pending {
		return nil, failed("ACQ.TRADE_STATUS_ERROR", "the trade is not waiting to be paid")
	}
	c.close(trade)
	return o, nil
}

// refundKey finds a refund, whose number is unique only within its trade.
func (c *alipayCall) refundKey(trade Item) string {
	return trade.Reference + "/" + cmp.Or(c.biz.OutRequestNo, trade.Reference)
}

func (c *alipayCall) refundTrade(trade Item, o object) (any, error) {
	item := c.draft(cmp.Or(c.biz.OutRequestNo, trade.Reference), fen(c.biz.RefundAmount), "CNY")
	if item.Amount == 0 || !alipayNumber.MatchString(item.Reference) {
		return nil, invalid("refund_amount or out_request_no is malformed")
	}
	if c.biz.OutRequestNo == "" && item.Amount != trade.Amount {
		return nil, errTooMuch
	}
	told, repeated := c.resent(c.refundKey(trade))
	if !repeated {
		if alipayStatus(trade) != "TRADE_SUCCESS" {
			return nil, errUnpaid
		}
		item.ID, item.CallbackURL, item.Details = c.serial("2300"), trade.CallbackURL, &Details{Key: c.refundKey(trade)}
		var err error
		if told, err = c.refund(item, trade); err != nil {
			return nil, err
		}
	}
	switch {
	case told.Amount != item.Amount:
		return nil, failed("ACQ.DISCORDANT_REPEAT_REQUEST", "the refund was first asked for with another amount")
	case told.Status == declined:
		return nil, failed("ACQ.SELLER_BALANCE_NOT_ENOUGH", "the seller's balance is too low")
	}
	o["fund_change"], o["refund_fee"] = "N", yuan(c.chargeOf(&told).Refunded) // The sum of all its refunds.
	if !repeated && told.Status == succeeded {
		o["fund_change"], o["refund_fee"] = "Y", yuan(trade.Refunded+item.Amount)
	}
	return o, nil
}

// queryRefund says nothing at all of a refund that failed or never came.
func (c *alipayCall) queryRefund(trade Item, o object) (any, error) {
	if c.biz.OutRequestNo == "" {
		return nil, invalid("out_request_no is required")
	}
	refund, known := c.find(c.refundKey(trade))
	if !known || c.askAfter(refund).Status != succeeded {
		return object{}, nil
	}
	o["out_request_no"], o["refund_status"] = refund.Reference, "REFUND_SUCCESS"
	o["refund_amount"], o["total_amount"] = yuan(refund.Amount), yuan(trade.Amount)
	return o, nil
}

func (c *alipayCall) reply(result any, err error) {
	if link, isLink := result.(string); isLink && err == nil {
		c.ctx.Redirect(link, http.StatusSeeOther)
		return
	}
	o, _ := result.(object)
	if err == nil {
		o["code"], o["msg"] = "10000", "Success"
	} else {
		p := alipayWords.explain(err)
		o = object{"code": fmt.Sprint(p.status), "msg": alipayMessages[p.status], "sub_code": p.code, "sub_msg": p.message}
	}
	if c.path == alipayBillPath {
		c.writeJSON(http.StatusNotFound, o)
		return
	}
	// Alipay escapes slashes, which breaks a reader that verifies anything but the bytes as they came.
	member := strings.ReplaceAll(string(encode(o)), "/", `\/`)
	c.ctx.SetContentType("application/json;charset=utf-8")
	if c.method == "" || errors.Is(err, errRateLimited) {
		fmt.Fprintf(c.ctx, `{"error_response":%s}`, member)
		return
	}
	fmt.Fprintf(c.ctx, `{%s:%s,`, encode(strings.ReplaceAll(c.method, ".", "_")+"_response"), member)
	if c.params.Has("app_cert_sn") {
		fmt.Fprintf(c.ctx, `"alipay_cert_sn":%q,`, certificateSN(c.keys.platform))
	}
	fmt.Fprintf(c.ctx, `"sign":%q}`, c.keys.sign(member))
}

func (s *Server) alipayNotices(e event) []notice {
	trade := e.charge
	if trade.Unseen || e.item.isRefund() && e.item.Status != succeeded {
		return nil
	}
	form := url.Values{}
	for name, value := range map[string]string{
		"notify_type": "trade_status_sync", "notify_id": digest(e.item.ID, e.item.Status), "notify_time": inBeijing(s.now().UnixMilli(), time.DateTime),
		"charset": "utf-8", "version": "1.0", "app_id": trade.Details.App, "auth_app_id": trade.Details.App, "seller_id": trade.Details.Merchant,
		"trade_no": trade.ID, "out_trade_no": trade.Reference, "trade_status": alipayStatus(trade), "total_amount": yuan(trade.Amount),
		"subject": trade.Description, "passback_params": trade.Details.Passback, "gmt_create": inBeijing(trade.CreatedAt, time.DateTime),
	} {
		if value != "" {
			form.Set(name, value)
		}
	}
	if trade.Status == succeeded {
		form.Set("gmt_payment", inBeijing(trade.CompletedAt, time.DateTime))
		form.Set("receipt_amount", yuan(trade.Amount))
	}
	if e.item.isRefund() {
		form.Set("out_biz_no", e.item.Reference)
		form.Set("refund_fee", yuan(trade.Refunded))
		form.Set("gmt_refund", inBeijing(e.item.CompletedAt, time.DateTime+".000"))
	}
	form.Set("sign", s.keys.sign(alipayContent(form)))
	form.Set("sign_type", "RSA2")
	return []notice{{http.Header{"Content-Type": {"application/x-www-form-urlencoded; charset=utf-8"}}, []byte(form.Encode()), "success"}}
}

func (c *alipayCall) bill() (any, error) {
	malformed := failed("INVAILID_ARGUMENTS", "bill_type must be trade, and bill_date is written yyyy-MM-dd") // Alipay's spelling.
	day, rows, err := c.day(c.biz.BillDate, malformed)
	switch {
	case c.biz.BillType != "trade":
		return nil, malformed
	case err != nil:
		return nil, err
	case len(rows) == 0:
		return nil, failed("NO_BILL_DATA", "nothing happened on that day")
	}
	now := c.now()
	d := c.offer(file{"application/zip", func(to io.Writer) { writeAlipayBill(to, rows, day, now) }}, linkLife)
	return object{"bill_download_url": c.link(alipayBillPath + "?bizType=trade&token=" + d.token)}, nil
}

var alipayCell = strings.NewReplacer(",", "，", `"`, "＂", "\r", " ", "\n", " ")

// writeAlipayBill writes a zip of a summary and the details, with GBK names and text.
func writeAlipayBill(to io.Writer, rows []row, day, now time.Time) {
	const stamp = "2006年01月02日 15:04:05"
	gbk := encoding.ReplaceUnsupported(simplifiedchinese.GBK.NewEncoder())
	archive, account := zip.NewWriter(to), rows[0].charge.Details.Merchant+"0156"
	defer archive.Close()
	// sheet writes one file. Its lines end in CRLF.
	sheet := func(suffix, kind, header string, body func(line func(string, ...any)), totals string) {
		name, _ := gbk.String(account + "_" + day.Format("20060102") + "_业务明细" + suffix + ".csv")
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name, NonUTF8: true, Method: zip.Deflate})
		if err != nil {
			return
		}
		out := transform.NewWriter(entry, gbk)
		defer out.Close()
		line := func(format string, args ...any) { fmt.Fprintf(out, format+"\r\n", args...) }
		rule := strings.Repeat("-", 40)
		line("#支付宝业务%s查询\r\n#账号：[%s]", kind, account)
		line("#起始日期：[%s]   终止日期：[%s]", day.Format(stamp), day.AddDate(0, 0, 1).Format(stamp))
		line("#-%s业务%s列表%[1]s\r\n%[3]s", rule, kind, header)
		body(line)
		line("#%s业务%s列表结束%s\r\n%s#导出时间：[%s]", rule, kind, rule[4:], totals, now.In(beijing).Format(stamp))
	}

	t := total(rows)
	sheet("(汇总)", "汇总", "门店编号,门店名称,交易订单总笔数,退款订单总笔数,订单金额（元）,商家实收（元）,支付宝优惠（元）,商家优惠（元）,卡消费金额（元）,服务费（元）,分润（元）,实收净额（元）",
		func(line func(string, ...any)) {
			line("合计\t,\t,%d\t,%d\t,%s\t,%[3]s\t,0.00\t,0.00\t,0.00\t,%s\t,0.00\t,%s\t",
				len(rows)-t.refunds, t.refunds, yuan(t.paid-t.refunded), yuan(-t.fees), yuan(t.paid-t.refunded-t.fees))
		}, "")
	sheet("", "明细", "支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,门店编号,门店名称,操作员,终端号,对方账户,订单金额（元）,商家实收（元）,"+
		"支付宝红包（元）,集分宝（元）,支付宝优惠（元）,商家优惠（元）,券核销金额（元）,券名称,商家红包消费金额（元）,卡消费金额（元）,退款批次号/请求号,服务费（元）,分润（元）,备注",
		func(line func(string, ...any)) {
			for _, r := range rows {
				kind, number := "交易", ""
				if r.isRefund() {
					kind, number = "退款", r.Reference
				}
				line("%s\t,%s\t,%s\t,%s,%s,%s,\t,\t,\t,\t,*甲(pay***@example.com)\t,%s,%[7]s,0.00,0.00,0.00,0.00,0.00,,0.00\t,0.00,%s\t,%s,0.00,",
					r.charge.ID, r.charge.Reference, kind, alipayCell.Replace(r.Description),
					inBeijing(r.charge.CreatedAt, time.DateTime), inBeijing(r.CompletedAt, time.DateTime), yuan(r.gross()), number, yuan(-r.Fee))
			}
		}, fmt.Sprintf("#交易合计：%d笔，商家实收共%s元，商家优惠共0.00元\r\n#退款合计：%d笔，商家实收退款共%s元，商家优惠退款共0.00元\r\n",
			len(rows)-t.refunds, yuan(t.paid), t.refunds, yuan(-t.refunded)))
}
