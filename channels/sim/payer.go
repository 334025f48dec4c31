package sim

import (
	"cmp"
	_ "embed" // For the page.
	"html/template"
	"net/http"
	"net/url"

	"github.com/bojanz/currency"
)

//go:embed payer.html
var payerHTML string

var (
	payerTemplate = template.Must(template.New("payer").Parse(payerHTML))
	brands        = map[string]string{generic: "channel", stripe: "Stripe", alipay: "Alipay", wechat: "WeChat Pay"}
)

func (c *call) payerLink(item Item) string { return c.link("payer/" + url.PathEscape(item.key())) }

// payerPage stands in for a checkout or a wallet. Opening it is scanning the code; a POST pays, or declines.
func (c *call) payerPage(key string) {
	var item Item
	var state string
	err := c.transact(func() error {
		for _, c.protocol = range []string{generic, stripe, alipay, wechat} {
			if found, known := c.find(key); known && !found.isRefund() && found.Amount > 0 {
				item, state = found, c.visit(found)
				break
			}
		}
		return nil
	})
	if err != nil {
		c.ctx.Error(err.Error(), http.StatusInternalServerError)
		return
	}
	if state == "" {
		c.ctx.NotFound()
		return
	}

	back := cmp.Or(item.ReturnURL, c.query("redirect_url")) // WeChat Pay's H5 takes it from the link.
	if !isWebAddress(back) || state == pending {
		back = ""
	}
	if back != "" && state == succeeded && c.ctx.IsPost() {
		c.ctx.Response.Header.Set("Refresh", "2; url="+back)
	}
	c.ctx.SetContentType("text/html; charset=utf-8")
	c.ctx.Response.Header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
	c.ctx.Response.Header.Set("Cache-Control", "no-store")
	_ = payerTemplate.Execute(c.ctx, object{ // Writing to the response's buffer cannot fail.
		"Item": item, "Brand": brands[item.Protocol], "Price": price(item), "State": state, "Back": back,
	})
}

// visit does what the payer asks, and returns the state to show.
func (c *call) visit(item Item) string {
	details, code := item.details(), c.query("prepay_id")
	switch {
	case item.Status != pending:
		return item.Status
	case item.Unseen && !details.Hosted: // A Stripe intent that has not been confirmed.
		return ""
	case c.expired(item) || code != "" && code != details.Code:
		return "expired"
	case c.ctx.IsPost():
		outcome := succeeded
		if string(c.ctx.FormValue("outcome")) == decline {
			outcome = declined
		}
		item = c.settle(item, outcome)
		c.announce(event{item, item}, true, 0)
	case item.Unseen && item.Protocol == alipay:
		item.Unseen = false
		c.books.put(item)
	}
	return item.Status
}

func price(item Item) string {
	amount, err := currency.NewAmount(item.major(item.Amount), item.Currency)
	if err != nil {
		return item.major(item.Amount) + " " + item.Currency
	}
	return currency.NewFormatter(currency.NewLocale("en")).Format(amount)
}
