package sim

import (
	"cmp"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
)

const (
	apiKeySize  = 32
	wechatPayer = "oSimulatedPayer0000000000001"
)

// A wechatCall is to WeChat Pay's v3 API.
type wechatCall struct {
	*call
	mchid string    // Set once the call's signature is verified.
	at    time.Time // When it came, on its caller's clock.
	body  struct {
		AppID       string `json:"appid"`
		MchID       string `json:"mchid"`
		Description string `json:"description"`
		OutTradeNo  string `json:"out_trade_no"`
		Transaction string `json:"transaction_id"`
		OutRefundNo string `json:"out_refund_no"`
		NotifyURL   string `json:"notify_url"`
		TimeExpire  string `json:"time_expire"`
		Attach      string `json:"attach"`
		Amount      struct {
			Total    int64  `json:"total"`
			Refund   int64  `json:"refund"`
			Currency string `json:"currency"`
		} `json:"amount"`
		Scene struct {
			PayerIP string `json:"payer_client_ip"`
			H5      struct {
				Type string `json:"type"`
			} `json:"h5_info"`
		} `json:"scene_info"`
	}
}

var (
	wechatWords = phrasebook{
		errRefused:     {status: http.StatusForbidden, code: "NO_AUTH"},
		errUnfit:       {status: http.StatusBadRequest, code: "PARAM_ERROR"},
		errRateLimited: {status: http.StatusTooManyRequests, code: "FREQUENCY_LIMITED"},
		errUnpaid:      {status: http.StatusBadRequest, code: "INVALID_REQUEST"},
		errTooMuch:     {status: http.StatusBadRequest, code: "INVALID_REQUEST"},
		errNotReady:    {status: http.StatusBadRequest, code: "STATEMENT_CREATING"},
		errNoKeys:      {status: http.StatusUnauthorized, code: "SIGN_ERROR"},
		errBroken:      {status: http.StatusInternalServerError, code: "SYSTEM_ERROR"},
	}
	wechatField        = regexp.MustCompile(`(\w+)="([^"]*)"`)
	wechatOrderNumber  = regexp.MustCompile(`^[\w*-]{6,32}$`)
	wechatRefundNumber = regexp.MustCompile(`^[\w|*@-]{1,64}$`)
	errNoOrder         = fail(http.StatusNotFound, "ORDER_NOT_EXIST", "订单不存在")
	errNoResource      = fail(http.StatusNotFound, "RESOURCE_NOT_EXISTS", "there is no such order, refund or file")
	errOrderPaid       = fail(http.StatusBadRequest, "ORDER_PAID", "the order has been paid")
)

func badParam(message string) error { return fail(http.StatusBadRequest, "PARAM_ERROR", "%s", message) }

func (c *wechatCall) admit() error {
	if c.keys == nil {
		return errNoKeys
	}
	unsigned := func(why string) error { return fail(http.StatusUnauthorized, "SIGN_ERROR", "%s", why) }
	fields, ok := strings.CutPrefix(c.header("Authorization"), "WECHATPAY2-SHA256-RSA2048 ")
	auth := map[string]string{}
	for _, field := range wechatField.FindAllStringSubmatch(fields, -1) {
		auth[field[1]] = field[2]
	}
	message := fmt.Sprintf("%s\n%s\n%s\n%s\n%s\n", c.ctx.Method(), c.ctx.Request.Header.RequestURI(), auth["timestamp"], auth["nonce_str"], c.ctx.PostBody())
	now, fresh := c.clockOf(auth["timestamp"])
	switch {
	case len(c.secret) < apiKeySize:
		return unsigned("the simulator's secret is shorter than an APIv3 key, which has 32 characters")
	case !ok || auth["mchid"] == "" || auth["nonce_str"] == "":
		return unsigned("Authorization is missing or malformed")
	case !strings.EqualFold(auth["serial_no"], c.keys.merchant.SerialNumber.Text(16)):
		return unsigned("serial_no is not that of the merchant's certificate")
	case !fresh:
		return unsigned("timestamp is not within five minutes of now")
	case !c.keys.signedByMerchant(message, auth["signature"]):
		return unsigned("the signature is wrong")
	}
	c.mchid, c.at = auth["mchid"], now
	if c.header("Accept") == "" || c.header("User-Agent") == "" || c.ctx.IsPost() && !strings.HasPrefix(c.header("Content-Type"), "application/json") {
		return fail(http.StatusBadRequest, "INVALID_REQUEST", "Accept and User-Agent are required, and Content-Type must be application/json")
	}
	if c.ctx.IsPost() && json.Unmarshal(c.ctx.PostBody(), &c.body) != nil {
		return badParam("the body is malformed")
	}
	return nil
}

// keyID names the key that the caller wants answers signed with. Here the public key is the certificate's.
func (c *wechatCall) keyID() string {
	if asked := c.header("Wechatpay-Serial"); strings.HasPrefix(asked, "PUB_KEY_ID_") {
		return asked
	}
	return c.keys.platformSerial()
}

func (k *keys) platformSerial() string { return fmt.Sprintf("%X", k.platform.SerialNumber) }

func (c *wechatCall) act() (any, error) {
	switch {
	case c.is("POST v3/pay/transactions/native"):
		return c.create("NATIVE", "code_url")
	case c.is("POST v3/pay/transactions/h5"):
		return c.create("MWEB", "h5_url")
	case c.is("GET v3/pay/transactions/out-trade-no/*"):
		return c.queryOrder(c.id)
	case c.is("GET v3/pay/transactions/id/*"):
		return c.queryOrder(byID(c.id))
	case c.is("POST v3/pay/transactions/out-trade-no/*/close"):
		order, err := c.order(c.id, c.body.MchID)
		if err == nil && order.Status == succeeded {
			err = errOrderPaid
		} else if err == nil && order.Status != closed {
			c.close(order)
		}
		return nil, err
	case c.is("POST v3/refund/domestic/refunds"):
		return c.createRefund()
	case c.is("GET v3/refund/domestic/refunds/*"):
		refund, known := c.find(wechatRefundKey(c.id))
		if !known {
			return nil, errNoResource
		}
		return wechatRefund(c.askAfter(refund), c.chargeOf(&refund), "status"), nil
	case c.is("GET v3/certificates"):
		cert := c.keys.platform
		return object{"data": []object{{
			"serial_no": c.keys.platformSerial(), "effective_time": cert.NotBefore.In(beijing), "expire_time": cert.NotAfter.In(beijing),
			"encrypt_certificate": c.seal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}), "certificate"),
		}}}, nil
	case c.is("GET v3/bill/tradebill"):
		return c.bill()
	case c.is("GET v3/billdownload/file"):
		if d, found := c.offered(c.query("token")); found {
			return d.file, nil
		}
		return nil, errNoResource
	}
	return nil, fail(http.StatusNotFound, "NOT_FOUND", "there is no such URL")
}

func isNotifyURL(address string) bool {
	return isWebAddress(address) && !strings.Contains(address, "?") && len(address) <= 255
}

func (c *wechatCall) create(product, linkField string) (any, error) {
	b, now := &c.body, c.now()
	expires, badTime := now.Add(codeLife), error(nil)
	if b.TimeExpire != "" {
		expires, badTime = time.Parse(time.RFC3339, b.TimeExpire)
	}
	switch {
	case b.AppID == "" || b.MchID != c.mchid:
		return nil, badParam("appid is required, and mchid must be the one that signed")
	case b.Description == "" || utf8.RuneCountInString(b.Description) > 127 || utf8.RuneCountInString(b.Attach) > 128:
		return nil, badParam("description has 1 to 127 characters, and attach up to 128")
	case !wechatOrderNumber.MatchString(b.OutTradeNo):
		return nil, badParam("out_trade_no has 6 to 32 letters, digits and _-*")
	case !isNotifyURL(b.NotifyURL):
		return nil, badParam("notify_url must be a URL with no query")
	case b.Amount.Total < 1 || cmp.Or(b.Amount.Currency, "CNY") != "CNY":
		return nil, badParam("amount.total is at least 1, in CNY")
	case badTime != nil || strings.Contains(b.TimeExpire, "."):
		return nil, badParam("time_expire is RFC 3339, in whole seconds")
	case product == "MWEB" && (b.Scene.PayerIP == "" || b.Scene.H5.Type == ""):
		return nil, badParam("scene_info.payer_client_ip and scene_info.h5_info.type are required")
	}
	d := &Details{
		Product: product, Hosted: true, Params: digest(product, b), Code: "wx" + rand.Text(),
		App: b.AppID, Merchant: c.mchid, KeyID: c.keyID(), Passback: b.Attach,
	}
	item, repeated := c.resent(b.OutTradeNo)
	switch {
	case !repeated && !expires.After(now):
		return nil, badParam("time_expire has passed")
	case !repeated:
		item = c.draft(b.OutTradeNo, b.Amount.Total, "CNY")
		item.ID, item.Description, item.Scenario = c.serial("4200"), b.Description, c.scenario("", b.Description)
	case item.Status == succeeded:
		return nil, errOrderPaid
	case item.Status != pending:
		return nil, fail(http.StatusBadRequest, "ORDER_CLOSED", "the order has been closed")
	case item.Details.Params != d.Params:
		return nil, fail(http.StatusForbidden, "OUT_TRADE_NO_USED", "out_trade_no was first used with other parameters")
	}
	item.Details, item.CallbackURL, item.ExpiresAt = d, b.NotifyURL, min(expires.UnixMilli(), now.Add(codeLife).UnixMilli())
	if repeated { // The new code replaces the old.
		c.books.put(item)
	} else if _, err := c.charge(item); err != nil {
		return nil, err
	}
	return object{linkField: c.payerLink(item) + "?prepay_id=" + d.Code}, nil
}

func (c *wechatCall) order(key, mchid string) (Item, error) {
	order, known := c.find(key)
	if mchid != c.mchid {
		return order, badParam("mchid must be the one that signed")
	}
	if !known || order.isRefund() {
		return order, errNoOrder
	}
	return order, nil
}

func (c *wechatCall) queryOrder(key string) (any, error) {
	order, err := c.order(key, c.query("mchid"))
	if err != nil {
		return nil, err
	}
	return wechatOrder(order), nil
}

// wechatOrder stays NOTPAY after it has expired, until it is closed.
func wechatOrder(order Item) object {
	state := map[string]string{pending: "NOTPAY", succeeded: "SUCCESS", declined: "PAYERROR", closed: "CLOSED"}[order.Status]
	if order.Refunded > 0 {
		state = "REFUND"
	}
	amount := object{"total": order.Amount, "payer_currency": "CNY"}
	o := object{
		"appid": order.Details.App, "mchid": order.Details.Merchant, "out_trade_no": order.Reference, "attach": order.Details.Passback,
		"trade_state": state, "trade_state_desc": state, "amount": amount,
	}
	if order.Status == succeeded {
		amount["currency"], amount["payer_total"] = "CNY", order.Amount
		o["transaction_id"], o["trade_type"], o["bank_type"] = order.ID, order.Details.Product, "OTHERS"
		o["success_time"], o["payer"] = inBeijing(order.CompletedAt, time.RFC3339), object{"openid": wechatPayer}
	}
	return o
}

func wechatRefundKey(number string) string { return "refund/" + number }

func (c *wechatCall) createRefund() (any, error) {
	b, key := &c.body, c.body.OutTradeNo
	if b.Transaction != "" {
		key = byID(b.Transaction)
	}
	order, err := c.order(key, c.mchid)
	switch {
	case key == "" || !wechatRefundNumber.MatchString(b.OutRefundNo):
		return nil, badParam("out_trade_no or transaction_id is required, and out_refund_no has up to 64 letters, digits and _-|*@")
	case b.Amount.Refund < 1 || b.Amount.Total < 1 || b.Amount.Currency != "CNY":
		return nil, badParam("amount needs refund, total, and the currency CNY")
	case b.NotifyURL != "" && !isNotifyURL(b.NotifyURL):
		return nil, badParam("notify_url must be a URL with no query")
	case err != nil:
		return nil, errNoResource
	}
	told, repeated := c.resent(wechatRefundKey(b.OutRefundNo))
	if b.Amount.Total != order.Amount || repeated && (told.Amount != b.Amount.Refund || told.Refunds != order.Reference) {
		return nil, fail(http.StatusBadRequest, "INVALID_REQUEST", "the amounts are not those of the order, or of the first send")
	}
	if !repeated {
		item := c.draft(b.OutRefundNo, b.Amount.Refund, "CNY")
		item.ID, item.CallbackURL, item.Details = c.serial("50300"), b.NotifyURL, &Details{Key: wechatRefundKey(b.OutRefundNo), KeyID: c.keyID()}
		told, err = c.refund(item, order)
	}
	return wechatRefund(told, order, "status"), err
}

// wechatRefund shows a refund. Answers and callbacks have different names for its status.
func wechatRefund(refund, order Item, statusField string) object {
	o := object{
		"refund_id": refund.ID, "out_refund_no": refund.Reference, "transaction_id": order.ID, "out_trade_no": order.Reference,
		statusField: map[string]string{pending: "PROCESSING", succeeded: "SUCCESS", declined: "CLOSED"}[refund.Status],
		"amount":    object{"total": order.Amount, "refund": refund.Amount, "payer_total": order.Amount, "payer_refund": refund.Amount},
	}
	if refund.Status == succeeded {
		o["success_time"] = inBeijing(refund.CompletedAt, time.RFC3339)
	}
	if amount, _ := o["amount"].(object); statusField == "status" {
		amount["currency"], o["channel"], o["create_time"] = "CNY", "ORIGINAL", inBeijing(refund.CreatedAt, time.RFC3339)
	} else {
		o["mchid"] = order.Details.Merchant
	}
	return o
}

func (c *wechatCall) reply(result any, err error) {
	if hashed, isBill := result.(func() object); isBill && err == nil {
		result = hashed()
	}
	switch {
	case err != nil:
		p := wechatWords.explain(err)
		c.writeJSON(p.status, object{"code": p.code, "message": p.message})
	case result == nil:
		c.ctx.SetStatusCode(http.StatusNoContent)
	default:
		c.writeJSON(http.StatusOK, result)
	}
	if c.mchid != "" {
		for name, values := range c.wechatHeader(c.keyID(), c.at, c.ctx.Response.Body()) {
			c.ctx.Response.Header.Set(name, values[0])
		}
	}
}

func (s *Server) wechatHeader(keyID string, at time.Time, body []byte) http.Header {
	stamp, nonce := strconv.FormatInt(at.Unix(), 10), rand.Text()
	return http.Header{
		"Content-Type": {"application/json"}, "Wechatpay-Signature-Type": {"WECHATPAY2-SHA256-RSA2048"},
		"Wechatpay-Serial": {keyID}, "Wechatpay-Timestamp": {stamp}, "Wechatpay-Nonce": {nonce},
		"Wechatpay-Signature": {s.keys.sign(stamp + "\n" + nonce + "\n" + string(body) + "\n")},
	}
}

// seal encrypts under the APIv3 key, whose length admit has checked.
func (s *Server) seal(plain []byte, kind string) object {
	block, _ := aes.NewCipher(s.secret[:apiKeySize])
	gcm, _ := cipher.NewGCM(block)
	nonce := rand.Text()[:gcm.NonceSize()]
	return object{
		"algorithm": "AEAD_AES_256_GCM", "original_type": kind, "associated_data": kind, "nonce": nonce,
		"ciphertext": base64.StdEncoding.EncodeToString(gcm.Seal(nil, []byte(nonce), plain, []byte(kind))),
	}
}

// wechatNotices tells of no order but a paid one.
func (s *Server) wechatNotices(e event) []notice {
	if len(s.secret) < apiKeySize || !e.item.isRefund() && e.item.Status != succeeded {
		return nil
	}
	kind, name, resource := "transaction", "TRANSACTION.SUCCESS", wechatOrder(e.charge)
	if e.item.isRefund() {
		resource = wechatRefund(e.item, e.charge, "refund_status")
		kind, name = "refund", fmt.Sprint("REFUND.", resource["refund_status"])
	}
	body := encode(object{
		"id": digest(e.item.ID, name), "create_time": inBeijing(e.item.CompletedAt, time.RFC3339), "event_type": name, "summary": name,
		"resource_type": "encrypt-resource", "resource": s.seal(encode(resource), kind),
	})
	return []notice{{header: s.wechatHeader(e.item.Details.KeyID, s.now(), body), body: body}}
}

// bill returns a function that makes the answer, since hashing is too slow for under the lock.
func (c *wechatCall) bill() (any, error) {
	_, rows, err := c.day(c.query("bill_date"), badParam("bill_date is written yyyy-MM-dd"))
	packing := c.query("tar_type")
	switch {
	case cmp.Or(c.query("bill_type"), "ALL") != "ALL" || packing != "" && packing != "GZIP":
		return nil, badParam("bill_type must be ALL, and tar_type GZIP or absent")
	case err != nil:
		return nil, err
	case len(rows) == 0:
		return nil, fail(http.StatusBadRequest, "NO_STATEMENT_EXIST", "nothing happened on that day")
	}
	rate := c.terms[c.channel].FeeRate.String()
	link := c.link("v3/billdownload/file?token=" + c.offer(file{"application/octet-stream", func(to io.Writer) {
		if packing != "" {
			packed := gzip.NewWriter(to)
			defer packed.Close()
			to = packed
		}
		writeWechatBill(to, rows, rate)
	}}, linkLife).token)
	return func() object {
		hash := sha1.New()
		writeWechatBill(hash, rows, rate)
		return object{"hash_type": "SHA1", "hash_value": fmt.Sprintf("%x", hash.Sum(nil)), "download_url": link}
	}, nil
}

var wechatCell = strings.NewReplacer(`\`, `\\`, ",", `\ `, "`", "\\`", `"`, `\"`, "\r", `\r`, "\n", `\n`, "\t", `\t`)

func writeWechatBill(to io.Writer, rows []row, rate string) {
	line := func(cells ...string) { fmt.Fprint(to, "`", strings.Join(cells, ",`"), "\r\n") }
	fmt.Fprint(to, "\ufeff交易时间,公众账号ID,商户号,特约商户号,设备号,微信订单号,商户订单号,用户标识,交易类型,交易状态,付款银行,货币种类,应结订单金额,代金券金额,"+
		"微信退款单号,商户退款单号,退款金额,充值券退款金额,退款类型,退款状态,商品名称,商户数据包,手续费,费率,订单金额,申请退款金额,费率备注\r\n")
	for _, r := range rows {
		state, paid, refunded, id, number, route, outcome := "SUCCESS", yuan(r.Amount), "0.00", "0", "0", "", ""
		if r.isRefund() {
			state, paid, refunded, id, number, route, outcome = "REFUND", "0.00", paid, r.ID, r.Reference, "ORIGINAL", "SUCCESS"
		}
		if r.Status == pending {
			outcome = "PROCESSING"
		}
		d := r.charge.Details
		line(inBeijing(r.statedAt(), time.DateTime), wechatCell.Replace(d.App), wechatCell.Replace(d.Merchant), "0", "", r.charge.ID, r.charge.Reference,
			wechatPayer, d.Product, state, "OTHERS", "CNY", paid, "0.00", id, number, refunded, "0.00", route, outcome,
			wechatCell.Replace(r.Description), wechatCell.Replace(d.Passback), yuan(r.Fee)+"000", rate, paid, refunded, "")
	}
	t := total(rows)
	fmt.Fprint(to, "总交易单数,应结订单总金额,退款总金额,充值券退款总金额,手续费总金额,订单总金额,申请退款总金额\r\n")
	line(strconv.Itoa(len(rows)), yuan(t.paid), yuan(t.refunded), "0.00", yuan(t.fees)+"000", yuan(t.paid), yuan(t.refunded))
}
