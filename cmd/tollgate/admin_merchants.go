package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/alecthomas/kong"

	"tollgate/internal/admin"
	"tollgate/internal/clock"
	"tollgate/payments"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
)

type merchantArg struct {
	Merchant string `arg:"" help:"The merchant's id."`
}

func (a merchantArg) path(rest string) string { return pathOf("merchants", a.Merchant) + rest }

func balanceRow(b *ledger.Balance) row {
	ifAny := func(minor *int64) any {
		if minor == nil {
			return nil
		}
		return amount{*minor, b.Currency}
	}
	return row{{"available", ifAny(&b.Available)}, {"pending", ifAny(b.Pending)}, {"payable", ifAny(b.Payable)}, {"held", ifAny(&b.Held)}}
}

type balancesCommand struct{ merchantArg }

func (c *balancesCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading(c.path("/balances")), func(s *screen, balances *admin.List[ledger.Balance]) {
		table(s, balances.Data, balanceRow, "The merchant has had no money yet.")
	})
}

type walletArgs struct {
	merchantArg
	User string `arg:"" help:"The user."`
}

func (a walletArgs) path(rest string) string {
	return a.merchantArg.path(pathOf("wallets", a.User) + rest)
}

func (a walletArgs) draw(s *screen, w *payments.WalletView) {
	s.card(row{{"merchant", a.Merchant}, {"user", a.User}, {"state", w.State}})
	table(s, w.Balances, balanceRow, "The wallet has had no money yet.")
}

type walletCommand struct{ walletArgs }

func (c *walletCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, reading(c.path("")), c.draw)
}

// walletStateCommand gives a wallet the state in its command's tag.
type walletStateCommand struct {
	walletArgs
	reasonFlag
}

func (c *walletStateCommand) Run(ctx context.Context, a *adminCommand, parsed *kong.Context) error {
	request := payments.StateRequest{State: ledger.WalletState(parsed.Selected().Tag.Get("state")), Reason: c.Reason}
	return ask(ctx, &a.operating, posting(c.path("/state"), request), c.draw)
}

type deadLettersCommand struct {
	merchantArg
	paging
}

func (c *deadLettersCommand) Run(ctx context.Context, a *adminCommand) error {
	return ask(ctx, &a.operating, c.reading(c.path("/dead-letters")), paged(func(d *store.Delivery) row {
		return row{{"event", d.EventID}, {"endpoint", d.Endpoint}, {"tries", d.Attempts}, {"last result", d.Result}}
	}, "The merchant has no dead letters."))
}

type resendCommand struct {
	merchantArg
	Event    string     `help:"This event."`
	From     clock.Time `placeholder:"TIME" help:"The events from this time (RFC 3339)."`
	To       clock.Time `placeholder:"TIME" help:"Up to this time (default: now)."`
	Dead     bool       `help:"The dead letters."`
	Endpoint string     `help:"To this endpoint only."`
}

// Run asks again for as long as there is more.
func (c *resendCommand) Run(ctx context.Context, a *adminCommand) error {
	request := payments.ResendRequest{Event: c.Event, From: c.From, To: c.To, Dead: c.Dead, Endpoint: c.Endpoint}
	if c.Event == "" && c.From == 0 && !c.Dead {
		return exitUsage.errorf("say what to send again, with --event, --from or --dead")
	} else if c.From != 0 {
		request.To = cmp.Or(c.To, clock.At(time.Now())+1)
	}
	for queued := 0; ; {
		var result payments.ResendResult
		if err := a.do(ctx, posting(c.path("/resend"), request), &result); err != nil && queued > 0 {
			return fmt.Errorf("after queueing %d: %w", queued, err)
		} else if err != nil {
			return err
		}
		if queued, request.Cursor = queued+result.Queued, result.NextCursor; request.Cursor == "" {
			return a.show(payments.ResendResult{Queued: queued}, func(s *screen) { s.sayf("Queued %s.", counted(queued, "webhook")) })
		}
	}
}
