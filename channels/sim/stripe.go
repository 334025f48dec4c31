package sim

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tollgate/internal/money"
)

const (
	stripeReference = "tollgate_reference"
	searchLag       = time.Minute
	stripeMaxAmount = 99_999_999
)

// A stripeCall is to Stripe's v1 API. Its objects are in stripe_objects.go, and its reports in stripe_reports.go.
type stripeCall struct {
	*call
	params  url.Values
	mistake error  // The first in the parameters.
	created string // The key of the item that the call made.
}

var stripeWords = phrasebook{
	errRefused:     {status: http.StatusBadRequest, code: "testmode_charges_only"},
	errUnfit:       {status: http.StatusBadRequest, code: "amount_too_small", param: "amount"},
	errRateLimited: {status: http.StatusTooManyRequests, code: "rate_limit"},
	errUnpaid:      {status: http.StatusBadRequest, code: "charge_not_refundable"},
	errTooMuch:     {status: http.StatusBadRequest, code: "amount_too_large", param: "amount"},
	errNotReady:    {status: http.StatusBadRequest, param: "parameters[interval_end]"},
	errBroken:      {status: http.StatusInternalServerError},
}

const (
	confirmParams = "payment_method payment_method_options payment_method_types return_url off_session error_on_requires_action receipt_email "
	listParams    = "limit starting_after created "
)

// stripeRoutes has each call, with the parameters that it takes besides expand. The first match counts.
var stripeRoutes = []struct {
	route, params string
	act           func(*stripeCall) (any, error)
}{
	{"POST v1/payment_intents", confirmParams + "amount currency confirm description metadata automatic_payment_methods capture_method customer " +
		"statement_descriptor_suffix", (*stripeCall).createIntent},
	{"POST v1/payment_intents/*/confirm", confirmParams, (*stripeCall).confirmIntent},
	{"POST v1/payment_intents/*/cancel", "cancellation_reason", (*stripeCall).cancelIntent},
	{"GET v1/payment_intents/search", "query limit page", (*stripeCall).searchIntents},
	{"GET v1/payment_intents/*", "", func(c *stripeCall) (any, error) { return c.retrieve(intentID) }},
	{"GET v1/payment_intents", listParams, func(c *stripeCall) (any, error) { return c.list(intentID, nil) }},
	{"POST v1/checkout/sessions", "mode line_items success_url cancel_url expires_at client_reference_id metadata payment_intent_data " +
		"payment_method_types adaptive_pricing customer_email locale submit_type", (*stripeCall).createSession},
	{"POST v1/checkout/sessions/*/expire", "", (*stripeCall).expireSession},
	{"GET v1/checkout/sessions/*", "", func(c *stripeCall) (any, error) { return c.retrieve(sessionID) }},
	{"GET v1/checkout/sessions", listParams + "payment_intent status", func(c *stripeCall) (any, error) { return c.list(sessionID, nil) }},
	{"POST v1/refunds", "payment_intent charge amount metadata reason", (*stripeCall).createRefund},
	{"GET v1/refunds/*", "", func(c *stripeCall) (any, error) { return c.retrieve(refundID) }},
	{"GET v1/refunds", listParams + "payment_intent charge", func(c *stripeCall) (any, error) { return c.list(refundID, nil) }},
	{"GET v1/reporting/report_types/*", "", (*stripeCall).reportType},
	{"POST v1/reporting/report_runs", "report_type parameters", (*stripeCall).createReport},
	{"GET v1/reporting/report_runs/*", "", (*stripeCall).retrieveReport},
	{"GET v1/files/*/contents", "", (*stripeCall).downloadReport},
}

// stripeUnit says how Stripe counts a currency: in so many decimals, and in multiples of a step.
func stripeUnit(currency string) (decimals int, step int64) {
	switch currency {
	case "BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0, 1
	case "BHD", "JOD", "KWD", "OMR", "TND":
		return 3, 10
	case "ISK", "UGX":
		return 2, 100
	}
	return 2, 1
}

func (c *stripeCall) admit() (err error) {
	if subtle.ConstantTimeCompare([]byte(c.header("Authorization")), append([]byte("Bearer "), c.secret...)) != 1 {
		return fail(http.StatusUnauthorized, "", "the API key is not valid")
	}
	if c.params, err = c.form(); err != nil {
		return fail(http.StatusBadRequest, "", "%v", err)
	}
	return nil
}

// act keeps the first answer under each idempotency key, unless the call was turned away before it began.
func (c *stripeCall) act() (any, error) {
	key := c.header("Idempotency-Key")
	if key == "" || !c.ctx.IsPost() {
		return c.dispatch()
	}
	if len(key) > 255 {
		return nil, fail(http.StatusBadRequest, "", "an idempotency key has at most 255 characters")
	}
	r := &replay{Key: c.channel + "/" + key, Params: digest(c.path, c.params), At: c.now().UnixMilli()}
	if first := c.books.replays[r.Key]; first != nil && r.At-first.At < replayLife.Milliseconds() {
		if first.Params != r.Params {
			return nil, fail(http.StatusBadRequest, "idempotency_error", "this idempotency key was first used with other parameters")
		}
		if time.Now().Before(first.busyUntil) {
			return nil, fail(http.StatusConflict, "idempotency_key_in_use", "another call with this idempotency key is under way")
		}
		c.resent(first.Item)
		c.ctx.Response.Header.Set("Idempotent-Replayed", "true")
		return first, nil
	}
	result, err := c.dispatch()
	if c.mistake != nil || c.turnedAway() != nil || errors.Is(err, errFull) {
		return result, err
	}
	status, body := stripeAnswer(result, err)
	r.Item, r.Status, r.Body, r.busyUntil = c.created, status, string(encode(body)), time.Now().Add(c.delay)
	c.books.putReplay(r)
	return r, nil
}

func (c *stripeCall) dispatch() (any, error) {
	for _, r := range stripeRoutes {
		if !c.is(r.route) {
			continue
		}
		var expansions []string
		for name, values := range c.params {
			switch root, _, _ := strings.Cut(name, "["); {
			case root == "expand":
				expansions = append(expansions, values...)
			case !slices.Contains(strings.Fields(r.params), root):
				c.require(false, "parameter_unknown", name, "is not a known parameter")
			}
		}
		for _, path := range expansions {
			isList := strings.Contains(r.params, "limit")
			c.require(expandable.MatchString(path) && isList == strings.HasPrefix(path, "data."), "", "expand", "cannot take "+path)
		}
		if c.mistake != nil {
			return nil, c.mistake
		}
		result, err := r.act(c)
		if err == nil {
			for _, path := range expansions {
				c.expand(result, path)
			}
		}
		return result, err
	}
	return nil, fail(http.StatusNotFound, "", "there is no such URL")
}

func (c *stripeCall) reply(result any, err error) {
	c.ctx.Response.Header.Set("Request-Id", "req_"+rand.Text()[:14])
	c.ctx.Response.Header.Set("Stripe-Version", stripeVersion)
	if r, kept := result.(*replay); kept && err == nil {
		c.ctx.SuccessString("application/json", r.Body)
		c.ctx.SetStatusCode(r.Status)
		return
	}
	c.writeJSON(stripeAnswer(result, err))
}

// require notes a mistake in a parameter, unless ok.
func (c *stripeCall) require(ok bool, code, param, complaint string) {
	if !ok && c.mistake == nil {
		c.mistake = &problem{http.StatusBadRequest, code, param + " " + complaint, param}
	}
}

func (c *stripeCall) text(name string) string {
	c.require(!c.params.Has(name) || c.params.Get(name) != "", "parameter_invalid_empty", name, "cannot be empty")
	return c.params.Get(name)
}

func (c *stripeCall) needed(name string) string {
	c.require(c.params.Has(name), "parameter_missing", name, "is required")
	return c.text(name)
}

// number reads a whole number within bounds. It is required, unless it has a usual value.
func (c *stripeCall) number(name string, low, high int64, usual ...int64) int64 {
	if len(usual) > 0 && !c.params.Has(name) {
		return usual[0]
	}
	n, err := strconv.ParseInt(c.needed(name), 10, 64)
	c.require(err == nil && low <= n && n <= high, "parameter_invalid_integer", name, fmt.Sprintf("must be a whole number from %d to %d", low, high))
	return n
}

func (c *stripeCall) choice(name string, choices ...string) string {
	value := c.text(name)
	c.require(value == "" || slices.Contains(choices, value), "", name, "must be one of "+strings.Join(choices, ", "))
	return value
}

func (c *stripeCall) address(name string) string {
	value := c.text(name)
	u, err := url.Parse(value)
	c.require(value == "" || err == nil && u.Scheme != "", "url_invalid", name, "is not a URL")
	return value
}

func (c *stripeCall) currency(name string) string {
	code := strings.ToUpper(c.needed(name))
	c.require(money.IsCurrency(code), "", name, "is not a currency")
	return code
}

func (c *stripeCall) checkAmount(name string, amount int64, currency string) {
	_, step := stripeUnit(currency)
	c.require(amount%step == 0, "", name, fmt.Sprintf("must be a multiple of %d in %s", step, currency))
	c.require(amount <= stripeMaxAmount || currency == "IDR", "amount_too_large", name, "has over eight digits")
}

func (c *stripeCall) metadata(name string) map[string]string {
	metadata := map[string]string{}
	for param, values := range c.params {
		if key, found := strings.CutPrefix(param, name+"["); found && values[0] != "" {
			key = strings.TrimSuffix(key, "]")
			fits := utf8.RuneCountInString(key) <= 40 && utf8.RuneCountInString(values[0]) <= 500 && !strings.ContainsAny(key, "[]")
			c.require(fits, "", param, "needs a key of at most 40 characters with no brackets, and a value of at most 500")
			metadata[key] = values[0]
		}
	}
	c.require(len(metadata) <= 50, "", name, "has over 50 keys")
	return metadata
}

// begin drafts an item. All of its objects have one key, after their own prefixes.
func (c *stripeCall) begin(prefix string, amount int64, currency, description string, d Details) Item {
	item := c.draft(cmp.Or(d.Metadata[stripeReference], d.SessionMetadata[stripeReference]), amount, currency)
	d.Key = rand.Text()[:24]
	c.created, item.ID, item.Details = d.Key, prefix+d.Key, &d
	item.Description, item.CallbackURL = description, c.terms[c.channel].CallbackURL
	item.Scenario = c.scenario(cmp.Or(d.Metadata["simulate"], d.SessionMetadata["simulate"]), description)
	return item
}

// lookUp finds the item behind an object's id, as it now stands.
func (c *stripeCall) lookUp(prefix, id string) (Item, error) {
	key, prefixed := strings.CutPrefix(id, prefix)
	item, known := c.find(key)
	if !prefixed || !known || !item.has(prefix) {
		return item, fail(http.StatusNotFound, "resource_missing", "there is no such object: %s", id)
	}
	if item.isRefund() {
		return c.askAfter(item), nil
	}
	return c.lapse(item), nil
}

func (c *stripeCall) retrieve(prefix string) (any, error) {
	item, err := c.lookUp(prefix, c.id)
	if err != nil {
		return nil, err
	}
	return c.render(prefix, item), nil
}

func (c *stripeCall) createIntent() (any, error) {
	amount, currency := c.number("amount", 1, money.MaxAmount), c.currency("currency")
	c.checkAmount("amount", amount, currency)
	confirm := c.choice("confirm", "true", "false") == "true"
	for _, name := range []string{"return_url", "off_session", "error_on_requires_action"} {
		c.require(confirm || !c.params.Has(name), "", name, "needs confirm=true")
	}
	c.choice("capture_method", "automatic", "automatic_async")
	d := Details{Product: "redirects", HasCard: c.text("payment_method") != "", Metadata: c.metadata("metadata")}
	listed := c.params.Has("payment_method_types[0]") || c.params.Has("payment_method_types[]")
	c.require(!listed || c.text("automatic_payment_methods[enabled]") != "true", "", "payment_method_types", "cannot go with automatic_payment_methods")
	if c.choice("automatic_payment_methods[allow_redirects]", "always", "never") == "never" || listed {
		d.Product = "card"
	}
	item := c.begin(intentID, amount, currency, c.text("description"), d)
	c.require(utf8.RuneCountInString(item.Description) <= 1000, "", "description", "has over 1000 characters")
	switch {
	case confirm:
		return c.confirm(item)
	case c.mistake != nil:
		return nil, c.mistake
	case c.books.isFull():
		return nil, errFull
	}
	item.Unseen = true
	c.books.put(item)
	return c.render(intentID, item), nil
}

func (c *stripeCall) confirm(item Item) (any, error) {
	item.ReturnURL = c.address("return_url")
	c.require(item.Details.HasCard && item.Status == pending || c.text("payment_method") != "", "parameter_missing", "payment_method", "is required to confirm")
	c.require(item.Details.Product == "card" || item.ReturnURL != "" || c.text("off_session") == "true", "", "return_url",
		"is required to confirm, unless automatic_payment_methods[allow_redirects] is never")
	if c.mistake != nil {
		return nil, c.mistake
	}
	if c.text("error_on_requires_action") == "true" && item.needsPayer() {
		item.Scenario = decline
	}
	told, err := c.charge(item)
	if err != nil {
		return nil, err
	}
	if told.Status == declined {
		return cardError(c.render(intentID, told)), nil
	}
	return c.render(intentID, told), nil
}

// changeIntent finds an intent that can still be confirmed or cancelled. A declined one can.
func (c *stripeCall) changeIntent() (Item, error) {
	item, err := c.lookUp(intentID, c.id)
	if err == nil && (item.Status == succeeded || item.Status == closed || item.Details.Hosted) {
		err = fail(http.StatusBadRequest, "payment_intent_unexpected_state", "the payment intent has ended, or belongs to a Checkout session")
	}
	return item, err
}

func (c *stripeCall) confirmIntent() (any, error) {
	item, err := c.changeIntent()
	if err != nil {
		return nil, err
	}
	return c.confirm(item)
}

func (c *stripeCall) cancelIntent() (any, error) {
	why := c.choice("cancellation_reason", "duplicate", "fraudulent", "requested_by_customer", "abandoned")
	item, err := c.changeIntent()
	if err = cmp.Or(c.mistake, err); err != nil {
		return nil, err
	}
	d := item.details()
	d.CancelReason, item.Details = why, &d
	return c.render(intentID, c.close(item)), nil
}

func (c *stripeCall) createSession() (any, error) {
	c.require(c.needed("mode") == "payment", "", "mode", "must be payment")
	var total int64
	var currency, names string
	for i := 0; i == 0 || i < 100 && c.params.Has(fmt.Sprintf("line_items[%d][quantity]", i)); i++ {
		line := fmt.Sprintf("line_items[%d]", i)
		its := c.currency(line + "[price_data][currency]")
		currency = cmp.Or(currency, its)
		c.require(its == currency, "", line, "is in another currency than the first")
		total += c.number(line+"[price_data][unit_amount]", 1, 999_999_999_999) * c.number(line+"[quantity]", 1, 9999)
		names += c.needed(line+"[price_data][product_data][name]") + " "
	}
	c.checkAmount("line_items", total, currency)
	item := c.begin(intentID, total, currency, cmp.Or(c.text("payment_intent_data[description]"), strings.TrimSpace(names)), Details{
		Product: "checkout", Hosted: true, Passback: c.text("client_reference_id"),
		Metadata: c.metadata("payment_intent_data[metadata]"), SessionMetadata: c.metadata("metadata"),
	})
	c.require(len(item.Details.Passback) <= 200, "", "client_reference_id", "has over 200 characters")
	c.address("cancel_url")
	item.ReturnURL = strings.ReplaceAll(c.address("success_url"), "{CHECKOUT_SESSION_ID}", sessionID+item.key())
	c.needed("success_url")
	now := c.now().Unix()
	item.ExpiresAt = 1000 * c.number("expires_at", now+30*60, now+24*60*60, now+24*60*60)
	if c.mistake != nil {
		return nil, c.mistake
	}
	told, err := c.charge(item)
	return c.render(sessionID, told), err
}

func (c *stripeCall) expireSession() (any, error) {
	item, err := c.lookUp(sessionID, c.id)
	if err != nil {
		return nil, err
	}
	if item.Status != pending {
		return nil, fail(http.StatusBadRequest, "", "only an open Checkout session can be expired")
	}
	return c.render(sessionID, c.close(item)), nil
}

// namedCharge finds the charge that the parameters name, in either way.
func (c *stripeCall) namedCharge() (Item, error) {
	if c.params.Has("charge") {
		return c.lookUp(chargeID, c.text("charge"))
	}
	return c.lookUp(intentID, c.needed("payment_intent"))
}

func (c *stripeCall) createRefund() (any, error) {
	c.choice("reason", "duplicate", "fraudulent", "requested_by_customer")
	charge, err := c.namedCharge()
	amount := c.number("amount", 1, money.MaxAmount, charge.Amount-charge.Refunded)
	c.checkAmount("amount", amount, charge.Currency)
	item := c.begin(refundID, amount, charge.Currency, "", Details{Charge: charge.key(), Metadata: c.metadata("metadata")})
	if err = cmp.Or(c.mistake, err); err != nil {
		return nil, err
	}
	if charge.Refunded == charge.Amount {
		return nil, fail(http.StatusBadRequest, "charge_already_refunded", "the charge has been refunded in full")
	}
	told, err := c.refund(item, charge)
	return c.render(refundID, told), err
}

// list pages through one kind of object, newest first. A search gives its own test of them.
func (c *stripeCall) list(prefix string, matches func(*Item) bool) (object, error) {
	limit := int(c.number("limit", 1, 100, 10))
	const never = 1 << 40
	from := max(c.number("created[gte]", 0, never, 0), c.number("created[gt]", 0, never, -1)+1)
	until := min(c.number("created[lte]", 0, never, never)+1, c.number("created[lt]", 0, never, never))
	status := c.choice("status", "open", "complete", "expired")
	after := cmp.Or(c.text("starting_after"), c.text("page"))
	var of string // The key of the only charge that is wanted.
	var err error
	if c.params.Has("payment_intent") || c.params.Has("charge") {
		var charge Item
		charge, err = c.namedCharge()
		of = charge.key()
	}
	if after != "" && err == nil {
		_, err = c.lookUp(prefix, after)
	}
	if err = cmp.Or(c.mistake, err); err != nil {
		return nil, err
	}

	data := []object{}
	for _, item := range c.books.newest(c.account(), strings.TrimPrefix(after, prefix)) {
		if created := item.CreatedAt / 1000; from <= created && created < until && item.has(prefix) &&
			(of == "" || of == item.key() || of == item.Details.Charge) && (matches == nil || matches(item)) {
			if o, _ := c.resolve(prefix + item.key()); status == "" || o["status"] == status {
				data = append(data, o)
			}
		}
		if len(data) > limit || of == item.key() { // Its refunds are all newer.
			break
		}
	}
	return object{"object": "list", "url": "/" + c.path, "has_more": len(data) > limit, "data": data[:min(limit, len(data))]}, nil
}

var metadataQuery = regexp.MustCompile(`^metadata\[["']([^"']+)["']\]:["']([^"']+)["']$`)

func (c *stripeCall) searchIntents() (any, error) {
	query := metadataQuery.FindStringSubmatch(c.needed("query"))
	c.require(query != nil, "", "query", "must be like metadata['key']:'value'")
	indexed := c.now().Add(-searchLag).UnixMilli()
	found, err := c.list(intentID, func(item *Item) bool {
		return item.CreatedAt <= indexed && strings.EqualFold(item.Details.Metadata[query[1]], query[2])
	})
	if err != nil {
		return nil, err
	}
	found["object"], found["next_page"] = "search_result", nil
	if data, _ := found["data"].([]object); found["has_more"] == true {
		found["next_page"] = data[len(data)-1]["id"]
	}
	return found, nil
}
