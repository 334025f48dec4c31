package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"tollgate/payments/store"
	"tollgate/payments/verify"
	"tollgate/router"
)

// A Verdict is the check of every cell's books.
type Verdict struct {
	Sound  bool             `json:"sound"`
	Cells  []*verify.Report `json:"cells"`
	Faults []string         `json:"faults"` // Those that lie between cells.
}

// Verify checks the books of the named cell or, if name is empty, of all, and that each partition has one owner.
func (c *Config) Verify(ctx context.Context, name string) (*Verdict, error) {
	verdict := &Verdict{Sound: true}
	names := []string{name}
	if name == "" {
		names = nil
		for _, cell := range c.Cells {
			names = append(names, cell.Name)
		}
	}
	var owners [router.Home + 1][]string
	for _, name := range names {
		report, err := c.verifyCell(ctx, name)
		if err != nil {
			return nil, err
		}
		verdict.Cells, verdict.Sound = append(verdict.Cells, report), verdict.Sound && report.FaultCount == 0
		for _, partition := range report.Partitions {
			owners[partition] = append(owners[partition], name)
		}
	}
	var astray []int
	for partition, cells := range &owners {
		if len(cells) != 1 && name == "" {
			astray = append(astray, partition)
		}
	}
	if astray != nil {
		verdict.Sound, verdict.Faults = false, []string{fmt.Sprintf(
			"%d partitions do not have exactly one owner; the first is %d, owned by %v", len(astray), astray[0], owners[astray[0]])}
	}
	return verdict, nil
}

func (c *Config) verifyCell(ctx context.Context, name string) (*verify.Report, error) {
	cell, err := c.Cell(name)
	if err != nil {
		return nil, err
	}
	return VerifyDatabase(ctx, string(cell.Database), name)
}

// VerifyDatabase checks one cell's books, wherever they are.
func VerifyDatabase(ctx context.Context, address, cell string) (*verify.Report, error) {
	books, err := store.OpenReader(ctx, address, cell)
	if err != nil {
		return nil, err
	}
	report, err := verify.Books(ctx, books)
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
	if v.Sound {
		text.WriteString("The books are sound.\n")
	}
	return text.String()
}
