package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"tollgate/client"
)

type requestArgs struct {
	Method string `arg:"" help:"GET, POST or PUT."`
	Path   string `arg:"" help:"Like /v1/payments, with any query just as it is sent."`
	Body   string `arg:"" optional:"" help:"The body, usually JSON."`
}

// Validate is kong's hook.
func (r requestArgs) Validate() error {
	if r.Path != "" && !strings.HasPrefix(r.Path, "/") {
		return errors.New("the path must start with a slash, and have no scheme or host")
	}
	return nil
}

type callCommand struct {
	target
	requestArgs
	User           string `help:"Act for this user (default: the user of TOLLGATE_TOKEN, or else the whole merchant)."`
	IdempotencyKey string `placeholder:"KEY" help:"Repeat an earlier call (default: a new key)."`
}

func (c *callCommand) Run(ctx context.Context) error {
	credentials, config, err := c.credentials(keyIDVariable)
	if err != nil {
		return err
	}
	user := c.User
	if config != nil && user != "" { // A key that is not a server's needs a token. A server's does without.
		credentials.Token, _ = config.MintToken(user)
	}
	if user == "" && credentials.Token != "" {
		if user, err = client.UserOf(credentials.Token, "sub"); err != nil {
			return exitUsage.errorf("TOLLGATE_TOKEN: %w; give its user with --user", err)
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
	response, err := caller.Do(ctx, method, c.Path, key, []byte(c.Body))
	if errors.Is(err, client.ErrOutcomeUnknown) && key != "" {
		return fmt.Errorf("%w\nto find out, repeat the call with --idempotency-key %s", err, shellWord(key))
	} else if err != nil { // It was a read, or never left.
		return exitUnavailable.errorf("%w\nis the gateway running at %s?", err, credentials.URL)
	}
	return printResponse(response)
}

// printResponse prints the body, and fails if it is a refusal.
func printResponse(response *client.Response) error {
	body := jsontext.Value(response.Body).Clone()
	if body.Indent(jsontext.WithIndent("  ")) == nil {
		fmt.Println(printableJSON(body))
	} else {
		fmt.Println(printableLines(string(response.Body)))
	}
	return response.Err()
}

type credentialsCommand struct {
	deployment
	User  string   `default:"alice" help:"The token's user."`
	Scope []string `help:"A scope for the token; may be repeated (default: all)."`
	Env   bool     `help:"Print the key and the admin token as TOLLGATE_* variables, for a shell's eval."`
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
	if !c.Env {
		return printJSON(credentials)
	}
	for _, variable := range [][2]string{
		{urlVariables[keyIDVariable], credentials.URL}, {keyIDVariable, credentials.KeyID}, {"TOLLGATE_SECRET", credentials.Secret},
		{urlVariables[adminTokenVariable], credentials.AdminURL}, {adminTokenVariable, credentials.AdminToken},
	} {
		fmt.Printf("export %s=%s\n", variable[0], shellWord(variable[1]))
	}
	return nil
}
