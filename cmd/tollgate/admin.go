package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"

	"tollgate/client"
	"tollgate/internal/admin"
	"tollgate/internal/clock"
	"tollgate/internal/sign"
	"tollgate/payments"
	"tollgate/payments/ledger"
)

type paymentArg struct {
	ID string `arg:"" help:"The payment's id."`
}

type channelArg struct {
	Channel string `arg:"" help:"The channel's name."`
}

type merchantArg struct {
	Merchant string `arg:"" help:"The merchant's id."`
}

type walletArgs struct {
	merchantArg
	User string `arg:"" help:"The user."`
}

type stateArgs struct {
	walletArgs
	Reason string `required:"" help:"Why, for the journal."`
}

// adminCommand is the client of the operator API. It prints each answer's JSON.
type adminCommand struct {
	target
	Cursor string `help:"For lists, the next_cursor of the page before."`
	Limit  int    `help:"For lists, the size of a page."`

	Cells    struct{} `cmd:"" help:"Show what each cell owns."`
	Channels struct{} `cmd:"" help:"Show each channel's score, breaker and load."`
	Drain    struct {
		channelArg
		Reason string        `required:"" help:"Why, for the journal."`
		For    time.Duration `required:"" help:"How long, like 30m."`
	} `cmd:"" help:"Keep new payments from a channel for a while."`
	Undrain   channelArg `cmd:"" help:"End a drain early."`
	Payment   paymentArg `cmd:"" help:"Show a payment."`
	Refunds   paymentArg `cmd:"" help:"List a payment's refunds."`
	Exchanges paymentArg `cmd:"" help:"List the messages with a payment's channels."`
	Query     paymentArg `cmd:"" help:"Ask a payment's channel about it now."`
	Close     paymentArg `cmd:"" help:"Close a payment that is not paid yet."`
	Refund    struct {
		paymentArg
		Amount         int64  `arg:"" help:"In minor units."`
		IdempotencyKey string `placeholder:"KEY" help:"Repeat an earlier refund (default: a new key)."`
	} `cmd:"" help:"Refund some of a payment."`
	ReturnSurplus paymentArg  `cmd:"" help:"Try again to refund money that came too late."`
	Balances      merchantArg `cmd:"" help:"Show a merchant's balances."`
	Wallet        walletArgs  `cmd:"" help:"Show a wallet."`
	FreezeWallet  stateArgs   `cmd:"" help:"Stop money leaving a wallet."`
	CloseWallet   stateArgs   `cmd:"" help:"Close an empty wallet."`
	OpenWallet    stateArgs   `cmd:"" help:"Open a frozen or closed wallet."`
	DeadLetters   merchantArg `cmd:"" help:"List the webhooks whose retries have run out."`
	Resend        struct {
		merchantArg
		Event    string     `help:"This event."`
		From     clock.Time `placeholder:"TIME" help:"The events from this time (RFC 3339)."`
		To       clock.Time `placeholder:"TIME" help:"Up to this time (default: now)."`
		Dead     bool       `help:"The dead letters."`
		Endpoint string     `help:"To this endpoint only."`
	} `cmd:"" help:"Send webhooks again."`
	Reveal struct {
		ID     string `arg:"" help:"A payment's, a message's or a journal record's id."`
		Reason string `required:"" help:"Why, for the journal."`
	} `cmd:"" help:"Show the personal data that is sealed in something."`
	RiskRefusals struct{} `cmd:"" help:"List what the risk checks have blocked or asked a step-up for."`
	Unmatched    struct{} `cmd:"" help:"List channels' messages that fit none of our records."`
	Actions      struct{} `cmd:"" help:"List what operators have done."`
	edgeCommands
}

func (a paymentArg) path(rest string) string { return "/payments/" + url.PathEscape(a.ID) + rest }
func (a channelArg) path(rest string) string { return "/channels/" + url.PathEscape(a.Channel) + rest }

func (a merchantArg) path(rest string) string {
	return "/merchants/" + url.PathEscape(a.Merchant) + rest
}
func (a walletArgs) path(rest string) string {
	return a.merchantArg.path("/wallets/" + url.PathEscape(a.User) + rest)
}

func (c *adminCommand) Run(ctx context.Context, parsed *kong.Context) error {
	name := parsed.Selected().Name
	if name == "resend" {
		return c.resend(ctx)
	}
	call := map[string]struct {
		path string
		body any // Nil for a GET.
	}{
		"cells":          {"/cells", nil},
		"channels":       {"/channels", nil},
		"drain":          {c.Drain.path("/drain"), admin.DrainRequest{Reason: c.Drain.Reason, Seconds: int64(c.Drain.For.Seconds())}},
		"undrain":        {c.Undrain.path("/undrain"), struct{}{}},
		"payment":        {c.Payment.path(""), nil},
		"refunds":        {c.Refunds.path("/refunds"), nil},
		"exchanges":      {c.Exchanges.path("/exchanges"), nil},
		"query":          {c.Query.path("/query"), struct{}{}},
		"close":          {c.Close.path("/close"), struct{}{}},
		"refund":         {c.Refund.path("/refunds"), payments.RefundRequest{Amount: c.Refund.Amount}},
		"return-surplus": {c.ReturnSurplus.path("/return-surplus"), struct{}{}},
		"balances":       {c.Balances.path("/balances"), nil},
		"wallet":         {c.Wallet.path(""), nil},
		"freeze-wallet":  {c.FreezeWallet.path("/state"), payments.StateRequest{State: ledger.Frozen, Reason: c.FreezeWallet.Reason}},
		"close-wallet":   {c.CloseWallet.path("/state"), payments.StateRequest{State: ledger.Closed, Reason: c.CloseWallet.Reason}},
		"open-wallet":    {c.OpenWallet.path("/state"), payments.StateRequest{State: ledger.Open, Reason: c.OpenWallet.Reason}},
		"dead-letters":   {c.DeadLetters.path("/dead-letters"), nil},
		"reveal":         {"/reveal/" + url.PathEscape(c.Reveal.ID), payments.RevealRequest{Reason: c.Reveal.Reason}},
		"risk-refusals":  {"/risk-refusals", nil},
		"unmatched":      {"/unmatched", nil},
		"actions":        {"/actions", nil},
	}[name]
	if call.path == "" {
		call.path, call.body = c.edgeCall(name)
	}

	key := cmp.Or(c.Refund.IdempotencyKey, rand.Text())
	response, err := c.send(ctx, call.path, key, call.body)
	if err == nil {
		err = printResponse(response)
	}
	if refusal, refused := errors.AsType[*client.Error](err); name == "refund" && err != nil && (!refused || refusal.Retryable) {
		return fmt.Errorf("%w\nthe refund may have been made; repeat it only with --idempotency-key %s", err, shellWord(key))
	}
	return err
}

// resend asks again for as long as there is more.
func (c *adminCommand) resend(ctx context.Context) error {
	r := c.Resend
	request := payments.ResendRequest{Event: r.Event, From: r.From, To: r.To, Dead: r.Dead, Endpoint: r.Endpoint}
	if r.From != 0 {
		request.To = cmp.Or(r.To, clock.At(time.Now())+1)
	}
	for queued := 0; ; {
		response, err := c.send(ctx, r.path("/resend"), "", request)
		var result payments.ResendResult
		if err == nil {
			err = cmp.Or(response.Err(), json.Unmarshal(response.Body, &result))
		}
		if err != nil {
			return fmt.Errorf("after queueing %d: %w", queued, err)
		}
		if queued += result.Queued; result.NextCursor == "" {
			return printJSON(payments.ResendResult{Queued: queued})
		}
		request.Cursor = result.NextCursor
	}
}

func (c *adminCommand) send(ctx context.Context, path, idempotencyKey string, payload any) (*client.Response, error) {
	credentials, _, err := c.credentials("TOLLGATE_ADMIN_TOKEN")
	transport, transportErr := c.transport()
	if err = cmp.Or(err, transportErr); err != nil {
		return nil, err
	}
	query := url.Values{}
	for name, value := range map[string]string{"cursor": c.Cursor, "limit": strings.TrimPrefix(strconv.Itoa(c.Limit), "0")} {
		if value != "" {
			query.Set(name, value)
		}
	}
	method, body := http.MethodGet, []byte(nil)
	if payload != nil {
		method = http.MethodPost
		body, err = json.Marshal(payload)
	}
	address := strings.TrimSuffix(credentials.AdminURL, "/") + admin.Prefix + path + "?" + query.Encode()
	request, badURL := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err = cmp.Or(err, badURL); err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+credentials.AdminToken)
	request.Header.Set(sign.HeaderIdempotencyKey, idempotencyKey)
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, 64<<20))
	return &client.Response{Status: response.StatusCode, Header: response.Header, Body: body}, err
}
