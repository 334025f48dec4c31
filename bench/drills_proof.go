package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/bench/drills"
)

// A sabotage takes a safeguard out of one build. The product has no switch for any.
type sabotage struct {
	name           string
	breaks         drills.Rule
	file, old, new string
}

var sabotages = []sabotage{
	{name: "nothing"}, // The same drill must pass with all in place.
	{"idempotency", drills.Doubled, "payments/idempotency.go", `side + "\n" + caller.IdempotencyKey`, "side + caller.RequestID"},
	{"refund-cap", drills.OverRefunded, "payments/lifecycle/refund.go", "p.Refunding; amount > left {", "p.Refunding; false {"},
	{"partition-owner", drills.Unbalanced, "payments/store/ownership.go", "tx.locked[partition].is.WritableBy(tx.store.cell)", "true"},
	{"move-copy", drills.Lost, "payments/move/steps.go", ".Move; !move.Checked {", ".Move; false {"},
	{"payment-owner", drills.Trespassed, "payments/core.go", `(c.User == "" || c.User == user)`, "true"},
}

// patched returns the text of the sabotage's file, without the safeguard.
func (s sabotage) patched(source string) (string, error) {
	text, err := os.ReadFile(filepath.Join(source, s.file))
	if err != nil {
		return "", fmt.Errorf("the proof needs Tollgate's source; give its folder with --source: %w", err)
	}
	if count := strings.Count(string(text), s.old); count != 1 {
		return "", fmt.Errorf("the patch %s no longer applies: %s has %q %d times; mend it in bench/drills_proof.go", s.name, s.file, s.old, count)
	}
	return strings.Replace(string(text), s.old, s.new, 1), nil
}

// build writes a program to dir, and leaves the source as it is.
func (s sabotage) build(ctx context.Context, source, dir string) (program string, err error) {
	program, overlay := filepath.Join(dir, s.name), filepath.Join(dir, "overlay.json")
	replaced := map[string]string{}
	if s.file != "" {
		text, err := s.patched(source)
		if err != nil {
			return "", err
		}
		replaced[s.file] = program + ".go"
		if err := os.WriteFile(program+".go", []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replaced})
	if err = errors.Join(err, os.WriteFile(overlay, text, 0o600)); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", program, "./cmd/tollgate")
	build.Dir = source
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build without %s: %w\n%s", s.name, err, output)
	}
	return program, nil
}

// Prove shows that the checker can fail: it drills a build without each safeguard, and expects the rule that it upholds to break.
func (d *Drills) Prove(ctx context.Context, source string, only []string) (results Results, err error) {
	chosen := slices.DeleteFunc(slices.Clone(sabotages), func(s sabotage) bool { return only != nil && !slices.Contains(only, s.name) })
	if only != nil && len(chosen) != len(only) {
		return nil, fmt.Errorf("--only %s names something that is no safeguard; see --help", strings.Join(only, ","))
	}
	dir, err := os.MkdirTemp("", "tollgate-proof-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for _, s := range chosen {
		fmt.Fprintln(d.Progress, "taking out:", s.name)
		if d.Program, err = s.build(ctx, source, dir); err != nil {
			return results, err
		}
		_, err := d.Run(ctx)
		found, caught := errors.AsType[*Violations](err)
		switch {
		case s.breaks == "" && err == nil:
			results.under("violations with every safeguard", 0, 1)
		case s.breaks == "" || err != nil && !caught:
			return results, err
		case !caught || found.byRule()[s.breaks] == nil:
			return results, errors.Join(fmt.Errorf("with --seed %d, the drill found nothing %s in a build without %s", d.Seed, s.breaks, s.name), err)
		default:
			fmt.Fprintln(d.Progress, found.describe(1))
			results.atLeast(fmt.Sprintf("%s, without %s", s.breaks, s.name), float64(len(found.byRule()[s.breaks])), 1)
			_ = os.RemoveAll(found.logs)
		}
	}
	return results, nil
}
