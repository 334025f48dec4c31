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
	Up        upCommand        `cmd:"" group:"Run" help:"Run a gateway, SQLite cells and simulated channels, with no other service."`
	Gateway   gatewayCommand   `cmd:"" group:"Run" help:"Run the gateway."`
	Cell      cellCommand      `cmd:"" group:"Run" help:"Run one instance of a cell."`
	Simulator simulatorCommand `cmd:"" group:"Run" help:"Run the simulated channels."`

	Call        callCommand        `cmd:"" group:"Use" help:"Send a signed request."`
	Credentials credentialsCommand `cmd:"" group:"Use" help:"Print a key, a user's token and an admin token."`

	Check   checkCommand   `cmd:"" group:"Operate" help:"Validate a config file."`
	Cells   cellsCommand   `cmd:"" group:"Operate" help:"Show what the cells own, and move partitions between them."`
	Admin   adminCommand   `cmd:"" group:"Operate" help:"Look into payments, wallets and webhooks, and act on them."`
	Verify  verifyCommand  `cmd:"" group:"Operate" help:"Check the books, running or not."`
	Audit   auditCommand   `cmd:"" group:"Operate" help:"Check or export the audit trail."`
	Backup  backupCommand  `cmd:"" group:"Operate" help:"Copy a running SQLite cell to a file."`
	Restore restoreCommand `cmd:"" group:"Operate" help:"Make a backup a stopped SQLite cell's database."`
	Bench   benchCommand   `cmd:"" group:"Operate" help:"Send load, or measure Tollgate beside its peers."`
	Version versionCommand `cmd:"" group:"Operate" help:"Print the version, the commit and the platform."`

	Statement statementCommand `cmd:"" group:"Reconcile" help:"Read and check a channel's statement, and print its totals."`
	Reconcile reconcileCommand `cmd:"" group:"Reconcile" help:"Match channels' statements, work on cases, and report on settlement."`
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
