package main

// adminCommand is the client of the operator API. Kong hands it to the Run of each command under it.
type adminCommand struct {
	operating

	Find          findCommand          `cmd:"" group:"Payments" help:"Find payments by id, order number, channel reference or user."`
	Payment       showPaymentCommand   `cmd:"" group:"Payments" help:"Show a payment, with all that has happened to it."`
	Refunds       refundsCommand       `cmd:"" group:"Payments" help:"List a payment's refunds."`
	Exchanges     exchangesCommand     `cmd:"" group:"Payments" help:"List the messages with a payment's channels."`
	Query         queryCommand         `cmd:"" group:"Payments" help:"Ask a payment's channel about it now."`
	Close         closeCommand         `cmd:"" group:"Payments" help:"Close a payment that is not paid yet."`
	Refund        refundCommand        `cmd:"" group:"Payments" help:"Refund some or all of a payment."`
	ReturnSurplus returnSurplusCommand `cmd:"" group:"Payments" help:"Try again to refund money that came too late."`

	Channels channelsCommand `cmd:"" group:"Channels" help:"Show each channel's score, breaker and load."`
	Drain    drainCommand    `cmd:"" group:"Channels" help:"Keep new payments from a channel for a while."`
	Undrain  undrainCommand  `cmd:"" group:"Channels" help:"End a drain early."`

	Load         showLoadCommand     `cmd:"" group:"Load and rollouts" help:"Show cells' load, instances' health, and the busiest callers."`
	NonCoreOff   nonCoreOffCommand   `cmd:"" group:"Load and rollouts" help:"Turn off the routes marked non_core, on every gateway."`
	NonCoreOn    nonCoreOnCommand    `cmd:"" group:"Load and rollouts" help:"Turn them on again."`
	Rollouts     rolloutsCommand     `cmd:"" group:"Load and rollouts" help:"Show each rollout, with canary and stable calls side by side."`
	StartRollout startRolloutCommand `cmd:"" group:"Load and rollouts" help:"Begin to send calls to a cell's canaries."`
	Advance      advanceCommand      `cmd:"" group:"Load and rollouts" help:"Take a rollout to its next step now."`
	Rollback     rollbackCommand     `cmd:"" group:"Load and rollouts" help:"Take every call off a cell's canaries."`

	Balances     balancesCommand    `cmd:"" group:"Merchants and wallets" help:"Show a merchant's balances."`
	DeadLetters  deadLettersCommand `cmd:"" group:"Merchants and wallets" help:"List the webhooks whose retries have run out."`
	Resend       resendCommand      `cmd:"" group:"Merchants and wallets" help:"Send webhooks again."`
	Wallet       walletCommand      `cmd:"" group:"Merchants and wallets" help:"Show a wallet."`
	FreezeWallet walletStateCommand `cmd:"" group:"Merchants and wallets" state:"frozen" help:"Stop money leaving a wallet."`
	CloseWallet  walletStateCommand `cmd:"" group:"Merchants and wallets" state:"closed" help:"Close an empty wallet."`
	OpenWallet   walletStateCommand `cmd:"" group:"Merchants and wallets" state:"open" help:"Open a frozen or closed wallet."`

	Actions      actionsCommand      `cmd:"" group:"Records" help:"List what operators have done."`
	RiskRefusals riskRefusalsCommand `cmd:"" group:"Records" help:"List what the risk checks have blocked or asked a step-up for."`
	Unmatched    unmatchedCommand    `cmd:"" group:"Records" help:"List channels' messages that fit none of our records."`
	Reveal       revealCommand       `cmd:"" group:"Records" help:"Show the personal data that is sealed in something."`

	Traffic    trafficCommand    `cmd:"" group:"The deployment" help:"Show the last half minute's calls, latency and charges."`
	Backlog    backlogCommand    `cmd:"" group:"The deployment" help:"Show what is unfinished, by channel and by merchant."`
	ShowConfig showConfigCommand `cmd:"" name:"config" group:"The deployment" help:"Show the config in force, and the last reload that was refused."`
	Whoami     whoamiCommand     `cmd:"" group:"The deployment" help:"Show which admin listener is called, and as whom."`
}

type reasonFlag struct {
	Reason string `required:"" help:"Why, for the journal."`
}
