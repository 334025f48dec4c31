package app

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tollgate/internal/clock"
	"tollgate/payments/store"
	"tollgate/payments/verify"
	"tollgate/router"
)

// A Verdict is the check of every cell's books.
type Verdict struct {
	Sound     bool             `json:"sound"`
	Cells     []*verify.Report `json:"cells"`
	Faults    []string         `json:"faults"`     // Those that lie between cells.
	InTransit int              `json:"in_transit"` // Transfers between cells that had not ended.
}

// Verify checks the books of the named cell. If name is empty it checks all, and also that each partition has one
// owner and that transit nets to zero.
func (c *Config) Verify(ctx context.Context, name string) (*Verdict, error) {
	var readers []*store.Reader
	for _, listed := range c.Cells {
		if name != "" && listed.Name != name {
			continue
		}
		cell, err := c.Cell(listed.Name)
		if err != nil {
			return nil, err
		}
		books, err := store.OpenReader(ctx, string(cell.Database), cell.Name)
		if err != nil {
			return nil, err
		}
		defer books.Close()
		readers = append(readers, books)
	}
	if readers == nil {
		return nil, errors.New("the config has no such cell")
	}
	// What lies between running cells can look wrong for a moment: a commit was late, or a partition moved between readings.
	// A later reading also names the transfers at fault.
	const tries, pause = 3, time.Second
	for try, transit := 1, verify.NewTransit(clock.At(time.Now())); ; try, transit = try+1, transit.Again() {
		verdict, err := verifyCells(ctx, readers, transit, name == "")
		if err != nil || verdict.Faults == nil || try == tries {
			return verdict, err
		}
		time.Sleep(pause)
	}
}

func verifyCells(ctx context.Context, readers []*store.Reader, transit *verify.Transit, all bool) (*Verdict, error) {
	verdict := &Verdict{Sound: true}
	for _, books := range readers {
		if err := transit.LeaveOutUnderWay(books); err != nil {
			return nil, err
		}
	}
	var owners [router.Home + 1][]string
	for _, books := range readers {
		report, err := verify.Books(ctx, books, transit)
		if err != nil {
			return nil, err
		}
		verdict.Cells, verdict.Sound = append(verdict.Cells, report), verdict.Sound && report.FaultCount == 0
		for _, partition := range report.Partitions {
			owners[partition] = append(owners[partition], report.Cell)
		}
	}
	if !all {
		return verdict, nil
	}
	var astray []int
	for partition, cells := range &owners {
		if len(cells) != 1 {
			astray = append(astray, partition)
		}
	}
	if astray != nil {
		verdict.Faults = []string{fmt.Sprintf("%d partitions do not have exactly one owner; the first is %d, owned by %v", len(astray), astray[0], owners[astray[0]])}
	}
	verdict.Faults, verdict.InTransit = append(verdict.Faults, transit.Faults()...), transit.UnderWay()
	verdict.Sound = verdict.Sound && verdict.Faults == nil
	return verdict, nil
}

// VerifyDatabase checks one cell's books, wherever they are.
func VerifyDatabase(ctx context.Context, address, cell string) (*verify.Report, error) {
	books, err := store.OpenReader(ctx, address, cell)
	if err != nil {
		return nil, err
	}
	report, err := verify.Books(ctx, books, verify.NewTransit(0))
	return report, errors.Join(err, books.Close())
}

func (v *Verdict) String() string {
	var text strings.Builder
	for _, cell := range v.Cells {
		fmt.Fprintf(&text, "%s: %d payments, %d journal records, %d faults\n", cell.Cell, cell.Payments, cell.Records, cell.FaultCount)
		for _, fault := range cell.Faults {
			fmt.Fprintln(&text, "  "+fault)
		}
	}
	for _, fault := range v.Faults {
		fmt.Fprintln(&text, fault)
	}
	if v.InTransit > 0 {
		fmt.Fprintf(&text, "%d transfers are on their way between cells.\n", v.InTransit)
	}
	if v.Sound {
		text.WriteString("The books are sound.\n")
	}
	return text.String()
}
