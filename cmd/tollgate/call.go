package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"tollgate/client"
)

type callCommand struct {
	target
	Method         string `arg:"" help:"GET, POST or PUT."`
	Path           string `arg:"" help:"Like /v1/payments."`
	JSON           string `arg:"" optional:"" help:"The body."`
	User           string `help:"Act for this user (default: the user of TOLLGATE_TOKEN, or else the whole merchant)."`
	IdempotencyKey string `placeholder:"KEY" help:"Repeat an earlier call (default: a new key)."`
}

func (c *callCommand) Run(ctx context.Context) error {
	credentials, config, err := c.credentials("TOLLGATE_KEY_ID")
	if err != nil {
		return err
	}
	user := c.User
	if config != nil && user != "" { // A key that is not a server's needs a token. A server's does without.
		credentials.Token, _ = config.MintToken(user)
	}
	if user == "" && credentials.Token != "" {
		if user, err = client.UserOf(credentials.Token, "sub"); err != nil {
			return fmt.Errorf("TOLLGATE_TOKEN: %w; give its user with --user", err)
		}
	}
	caller := client.New(credentials.URL, credentials.KeyID, credentials.Secret)
	if user != "" {
		caller = caller.As(user, credentials.Token)
	}
	if caller.HTTP.Transport, err = c.transport(); err != nil {
		return err
	}
	method, key := strings.ToUpper(c.Method), c.IdempotencyKey
	if method != http.MethodGet {
		key = cmp.Or(key, rand.Text())
	}
	response, err := caller.Do(ctx, method, c.Path, key, []byte(c.JSON))
	if errors.Is(err, client.ErrOutcomeUnknown) && key != "" {
		return fmt.Errorf("%w\nto find out, repeat the call with --idempotency-key %s", err, shellWord(key))
	} else if err != nil {
		return err
	}
	return printResponse(response)
}

// printResponse prints the body, and fails if it is a refusal.
func printResponse(response *client.Response) error {
	body := jsontext.Value(response.Body).Clone()
	if body.Indent(jsontext.WithIndent("  ")) != nil {
		body = response.Body
	}
	fmt.Fprintf(os.Stdout, "%s\n", body)
	return response.Err()
}

type credentialsCommand struct {
	deployment
	User  string   `default:"alice" help:"The token's user."`
	Scope []string `help:"A scope for the token; may be repeated (default: all)."`
}

func (c *credentialsCommand) Run() error {
	config, err := c.load()
	if err != nil {
		return err
	}
	credentials := config.Credentials()
	if credentials.Token, err = config.MintToken(c.User, c.Scope...); err != nil {
		return err
	}
	return printJSON(credentials)
}
