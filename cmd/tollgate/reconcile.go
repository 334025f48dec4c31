package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"tollgate/payments/match"
)

// reconcileCommand has a subcommand for each form. The one that compares files need not be named.
type reconcileCommand struct {
	Files reconcileFilesCommand `cmd:"" default:"withargs" help:"Compare your own records with a statement; no cell is needed. Exits 1 if they differ, and 2 if they cannot be compared."`

	Fetch        fetchCommand        `cmd:"" help:"Have a deployment download a day's statement, and reconcile it."`
	Upload       uploadCommand       `cmd:"" help:"Give a deployment a day's statement to reconcile."`
	Runs         runsCommand         `cmd:"" help:"List each channel's statements, the missing ones too."`
	Cases        casesCommand        `cmd:"" help:"List cases."`
	Case         showCaseCommand     `cmd:"" help:"Show a case, with its evidence."`
	Note         noteCommand         `cmd:"" help:"Give a case a note or an owner."`
	Resolve      resolveCommand      `cmd:"" help:"End a case or, where money is at stake, propose to."`
	Approve      approveCommand      `cmd:"" help:"Carry out somebody else's proposal."`
	Reject       rejectCommand       `cmd:"" help:"Drop a proposal."`
	Settlements  settlementsCommand  `cmd:"" help:"List a merchant's settlements."`
	TrialBalance trialBalanceCommand `cmd:"" help:"Show every account as of a cut-off."`
}

// Help is kong's hook for the longer text.
func (*reconcileCommand) Help() string {
	return "To compare two files: tollgate reconcile --ours A.csv --theirs B.csv\n\nFor formats and reports, see: tollgate reconcile files --help\n\nThe other commands call a running deployment."
}

// reporting is the flags of the forms of reconcile that call a deployment.
type reporting struct {
	remote
	sheetOutput
}

type reconcileFilesCommand struct {
	Ours          string        `required:"" placeholder:"FILE" help:"Your own records."`
	Theirs        string        `required:"" placeholder:"FILE" help:"The channel's statement."`
	OursFormat    string        `placeholder:"F" help:"A format's name or a mapping's file, as for the statement command."`
	TheirsFormat  string        `placeholder:"F" aliases:"format" help:"Likewise."`
	JSON          bool          `xor:"report" help:"Print JSON, with every difference."`
	CSV           bool          `xor:"report" help:"Print CSV, with every difference."`
	TimeTolerance time.Duration `default:"24h" help:"How far apart the two times of a row may be; 0 ignores times."`
	MaxFindings   int           `default:"1000000" help:"Stop past this many differences and listed rows, which are held in memory."`
}

func (c *reconcileFilesCommand) Run(ctx context.Context) error {
	report, err := c.compare(ctx)
	if err == nil {
		err = c.print(report)
	}
	if err != nil {
		return exitUsage.because(err) // Not 1, which a script takes for differences.
	}
	if report.Differences > 0 {
		return fmt.Errorf("differences: %d", report.Differences)
	}
	return nil
}

func (c *reconcileFilesCommand) print(report *match.Report) error {
	switch {
	case c.JSON:
		return report.WriteJSON(os.Stdout)
	case c.CSV:
		return report.WriteCSV(os.Stdout)
	default:
		_, err := fmt.Print(printableLines(report.String()))
		return err
	}
}

func (c *reconcileFilesCommand) compare(ctx context.Context) (*match.Report, error) {
	ours, err := openStatement(ctx, c.Ours, c.OursFormat)
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	theirs, err := openStatement(ctx, c.Theirs, c.TheirsFormat)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	defer showReading(ours, theirs)()

	var findings []match.Finding
	join := match.Join{Rules: match.Rules{TimeTolerance: c.TimeTolerance}}
	agreed, err := join.Run(ctx, ours.scan, theirs.scan, func(f match.Finding) error {
		if findings = append(findings, f); len(findings) > c.MaxFindings {
			return fmt.Errorf("there are over %d findings; if the files are for the same channel and days, raise --max-findings", c.MaxFindings)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return match.NewReport(ours.summary, theirs.summary, agreed, findings), nil
}
