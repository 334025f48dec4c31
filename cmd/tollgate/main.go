// Tollgate is a payment gateway and router, with a lean payment core behind it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

type commands struct {
	Up        upCommand        `cmd:"" group:"Run" help:"Run a gateway, SQLite cells and simulated channels, with no other service."`
	Gateway   gatewayCommand   `cmd:"" group:"Run" help:"Run the gateway."`
	Cell      cellCommand      `cmd:"" group:"Run" help:"Run one instance of a cell."`
	Simulator simulatorCommand `cmd:"" group:"Run" help:"Run the simulated channels."`

	Call        callCommand        `cmd:"" group:"Use" help:"Send a signed request."`
	Credentials credentialsCommand `cmd:"" group:"Use" help:"Print a key, a user's token and an admin token."`
	Sign        signCommand        `cmd:"" group:"Use" help:"Show the exact text to sign, or find a signature's mistake."`
	Completion  completionCommand  `cmd:"" group:"Use" help:"Print the script for a shell's tab completion."`

	Status  statusCommand  `cmd:"" group:"Operate" help:"Say what is wrong now. Exits 1 if anything is."`
	Explain explainCommand `cmd:"" group:"Operate" help:"Say where a user or a payment would go, and why."`
	Check   checkCommand   `cmd:"" group:"Operate" help:"Validate a config file."`
	Cells   cellsCommand   `cmd:"" group:"Operate" help:"Show what the cells own, and move partitions between them."`
	Admin   adminCommand   `cmd:"" group:"Operate" help:"Look into payments, channels, load and webhooks, and act on them."`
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
	err := runLine(ctx, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, printableLines(err.Error()))
	}
	os.Exit(int(exitCodeOf(err)))
}

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(new(commands),
		kong.Name("tollgate"),
		kong.Description("A payment gateway and router, with a lean payment core. Start with: tollgate up"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Help(printHelp),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
}

func runLine(ctx context.Context, args []string) error {
	parser := newParser(ctx)
	kongplete.Complete(parser) // It exits if a shell has asked for words.
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := parser.Parse(args)
	if mistake, is := errors.AsType[*kong.ParseError](err); is {
		return usageError(mistake, len(args))
	} else if err != nil {
		return err
	}
	return parsed.Run()
}

func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	err := kong.DefaultHelpPrinter(options, parsed)
	if parsed.Selected() == nil {
		fmt.Print("\n", exitCodeHelp, "\n")
	}
	return err
}

// usageError shows the help of a command that was given nothing to work on, and otherwise points to it.
func usageError(mistake *kong.ParseError, args int) error {
	name := "tollgate"
	if node := mistake.Context.Selected(); node != nil {
		if name = node.FullPath(); args == strings.Count(name, " ") {
			mistake.Context.Stdout = os.Stderr
			_ = mistake.Context.PrintUsage(false) // The mistake is reported either way.
			return exitUsage.errorf("\n%w", mistake)
		}
	}
	return exitUsage.errorf("%w\nsee: %s --help", mistake, name)
}
