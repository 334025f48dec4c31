package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"tollgate/bench"
	"tollgate/gateway"
	"tollgate/internal/app"
	"tollgate/internal/conf"
	"tollgate/router"
)

type loadCommand struct {
	target
	output
	URL          string        `help:"The gateway, if not the one in the config or TOLLGATE_URL."`
	Connections  int           `default:"64" help:"Connections, each with one request at a time."`
	Duration     time.Duration `default:"10s" help:"How long to send, without --ramp or --compare."`
	Requests     int64         `help:"Stop after this many requests (default with --compare: 5000)."`
	Rate         float64       `xor:"pace" help:"Offer this many requests a second, however slow the answers (default: as fast as they come)."`
	Users        int           `default:"1000" help:"How many users to pay as."`
	Tokens       string        `placeholder:"FILE" help:"Pay as the users of these JWTs, one on each line."`
	UserClaim    string        `default:"sub" help:"The claim that names the user in --tokens."`
	Path         string        `default:"/v1/payments" help:"Where to post."`
	Method       string        `default:"card" help:"The payments' method."`
	Amount       int64         `default:"1999" help:"The payments' amount, in US cents."`
	BodyBytes    int           `default:"256" help:"Pad each body to this size."`
	Timeout      time.Duration `default:"20s" help:"When a request counts as failed."`
	MaxErrorRate float64       `default:"0.05" help:"Stop, and exit 1, once this share of requests has failed."`

	Shadow  bool       `help:"Use a shadow key, and mark every request with X-Pressure-Mark."`
	Live    bool       `help:"Send even though the payments may be real. It is needed without --shadow, unless the config has the cells' books and only simulated channels."`
	Ramp    bench.Ramp `xor:"pace" placeholder:"10s:2000,1m:2000" help:"Offer a rate that goes from zero to each stage's in turn."`
	Mix     bool       `help:"Query and refund the payments too."`
	Shares  bench.Mix  `placeholder:"60/35/5" help:"The percentages of a mix that pay, query and refund."`
	Seed    uint64     `default:"1" help:"Decides a mix's users, amounts and order."`
	HTML    string     `placeholder:"FILE" help:"Write a report with charts."`
	Compare string     `placeholder:"URL" help:"Then send the same mix to this gateway, and exit 1 unless the books agree."`
}

func (c *loadCommand) Run(ctx context.Context) error {
	load, err := c.newLoad()
	if err != nil {
		return err
	}
	page := io.Discard
	if c.HTML != "" { // Now, so that a long run is not lost to a wrong path.
		file, err := os.Create(c.HTML)
		if err != nil {
			return fmt.Errorf("--html: %w", err)
		}
		defer file.Close()
		page = file
	}
	if c.Compare == "" {
		report, err := load.Run(ctx)
		if report.Requests == 0 {
			return err
		}
		return errors.Join(c.print(report), load.WritePage(page, report), err)
	}
	other, err := gatewayAt(c.Compare)
	if err != nil {
		return err
	}
	load.Requests = cmp.Or(load.Requests, 5000)
	comparison, err := load.Compare(ctx, other)
	if comparison == nil {
		return err
	}
	return errors.Join(c.print(comparison), load.WriteComparisonPage(page, comparison), err)
}

func (c *loadCommand) newLoad() (*bench.Load, error) {
	credentials, config, err := c.credentials(keyIDVariable)
	if err != nil {
		return nil, err
	}
	load := &bench.Load{
		KeyID: credentials.KeyID, Secret: credentials.Secret, Path: c.Path, Method: c.Method, Amount: c.Amount, BodyBytes: c.BodyBytes,
		Connections: c.Connections, Duration: c.Duration, Requests: c.Requests, Rate: c.Rate, Timeout: c.Timeout, MaxErrorRate: c.MaxErrorRate,
		Shadow: c.Shadow, Ramp: c.Ramp, Mix: c.Shares, Seed: c.Seed,
	}
	if c.Mix || c.Compare != "" {
		load.Mix = cmp.Or(c.Shares, bench.UsualMix)
	}
	if !c.JSON {
		load.Progress = os.Stderr
	}
	var key gateway.KeyConfig
	if config != nil {
		if key, err = config.FirstKeyOfKind(c.Shadow); err != nil {
			return nil, err
		}
		load.KeyID, load.Secret = key.ID, string(key.Secret)
	}
	if load.Target, err = gatewayAt(cmp.Or(c.URL, credentials.URL)); err != nil {
		return nil, err
	}
	other, _ := gatewayAt(c.Compare) // Run reports a wrong one.
	local := conf.IsLoopback(load.Target.Host) && (other.Host == "" || conf.IsLoopback(other.Host))
	if harmless := c.Shadow || local && config != nil && config.IsSimulated(); !harmless && !c.Live {
		return nil, exitUsage.errorf("these payments may reach real channels; use --shadow or, to send them anyway, give --live")
	}
	if load.TLS, err = c.tls(); err != nil {
		return nil, err
	}
	load.Users, err = c.users(config, key.Scopes)
	return load, err
}

func gatewayAt(url string) (at router.Endpoint, err error) {
	if at.UnmarshalText([]byte(url)) != nil || at.IsLink() {
		err = errors.New("write a gateway's URL as http://host:port or https://host:port")
	}
	return at, err
}

// users have tokens if they are given or can be made. Otherwise they are named by X-User.
func (c *loadCommand) users(config *app.Config, scopes []string) ([]bench.User, error) {
	if c.Tokens != "" {
		return bench.ReadUsers(c.Tokens, c.UserClaim)
	}
	if config != nil {
		users, err := bench.NumberedUsers(c.Users, func(user string) (string, error) { return config.MintToken(user, scopes...) })
		if !errors.Is(err, app.ErrNoTokenSecret) {
			return users, err
		}
	}
	return bench.NumberedUsers(c.Users, nil)
}
