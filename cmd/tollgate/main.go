// Tollgate is a payment gateway and router, with a lean payment core behind it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type commands struct {
	Gateway gatewayCommand `cmd:"" group:"Run" help:"Run the gateway."`

	Check checkCommand `cmd:"" group:"Operate" help:"Validate a config file."`
	Bench benchCommand `cmd:"" group:"Operate" help:"Send load, or measure Tollgate beside its peers."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	command := kong.Parse(new(commands),
		kong.Name("tollgate"),
		kong.Description("A payment gateway and router, with a lean payment core. Start with: tollgate up"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func printJSON(value any) error {
	text, err := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true))
	if err == nil {
		_, err = fmt.Printf("%s\n", text)
	}
	return err
}

// output is the flag of commands whose result is for people or for scripts.
type output struct {
	JSON bool `help:"Print JSON."`
}

func (o output) print(result fmt.Stringer) error {
	if o.JSON {
		return printJSON(result)
	}
	_, err := fmt.Print(result)
	return err
}
