package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"tollgate/bench"
	"tollgate/internal/app"
)

type loadCommand struct {
	target
	output
	URL          string        `help:"The gateway, if not the one in the config or TOLLGATE_URL."`
	Connections  int           `default:"64" help:"Connections, each with one request at a time."`
	Duration     time.Duration `default:"10s" help:"How long to send."`
	Requests     int64         `help:"Stop after this many requests."`
	Rate         float64       `help:"Offer this many requests a second, however slow the answers (default: as fast as they come)."`
	Users        int           `default:"1000" help:"How many users to pay as."`
	Tokens       string        `placeholder:"FILE" help:"Pay as the users of these JWTs, one on each line."`
	UserClaim    string        `default:"sub" help:"The claim that names the user in --tokens."`
	Path         string        `default:"/v1/payments" help:"Where to post."`
	Method       string        `default:"card" help:"The payments' method."`
	Amount       int64         `default:"1999" help:"The payments' amount, in US cents."`
	BodyBytes    int           `default:"256" help:"Pad each body to this size."`
	Timeout      time.Duration `default:"20s" help:"When a request counts as failed."`
	MaxErrorRate float64       `default:"0.05" help:"Stop, and exit 1, once this share of requests has failed."`
}

func (c *loadCommand) Run(ctx context.Context) error {
	credentials, config, err := c.credentials("TOLLGATE_KEY_ID")
	if err != nil {
		return err
	}
	load := bench.Load{
		KeyID: credentials.KeyID, Secret: credentials.Secret, Path: c.Path, Method: c.Method, Amount: c.Amount, BodyBytes: c.BodyBytes,
		Connections: c.Connections, Duration: c.Duration, Requests: c.Requests, Rate: c.Rate, Timeout: c.Timeout, MaxErrorRate: c.MaxErrorRate,
	}
	if load.Target.UnmarshalText([]byte(cmp.Or(c.URL, credentials.URL))) != nil || load.Target.IsLink() {
		return errors.New("write the gateway's URL as http://host:port or https://host:port")
	}
	if load.Target.IsTLS() {
		if load.TLS, err = c.tls(); err != nil {
			return err
		}
		load.TLS.ServerName = load.Target.Host
	}
	if load.Users, err = c.users(config); err != nil {
		return err
	}
	if !c.JSON {
		load.Progress = os.Stderr
	}
	report, err := load.Run(ctx)
	if report.Requests == 0 {
		return err
	}
	return errors.Join(c.print(report), err)
}

// users have tokens if they are given or can be made. Otherwise they are named by X-User.
func (c *loadCommand) users(config *app.Config) ([]bench.User, error) {
	if c.Tokens != "" {
		return bench.ReadUsers(c.Tokens, c.UserClaim)
	}
	if config != nil {
		users, err := bench.NumberedUsers(c.Users, func(user string) (string, error) { return config.MintToken(user) })
		if !errors.Is(err, app.ErrNoTokenSecret) {
			return users, err
		}
	}
	return bench.NumberedUsers(c.Users, nil)
}
