package router

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tollgate/breaker"
	"tollgate/internal/conf"
)

func weighing(weights ...int) (cells []CellConfig) {
	for i, weight := range weights {
		name := fmt.Sprint("cell-", i)
		cells = append(cells, CellConfig{Name: name, Weight: weight, Instances: []Endpoint{{"http", name, "1"}, {"http", name, "2"}}})
	}
	return cells
}

func owners(cells []CellConfig) (names [Partitions]string) {
	for partition := range names {
		names[partition] = cells[Rank(cells, partition)[0]].Name
	}
	return names
}

// Stored data lies where these values put it, so they can never change.
func TestPlacementIsPinned(t *testing.T) {
	// The low bytes of XXH64's published values: ef46db3751d8e999, d24ec4f1a98c6e5b and 44bc2cf5ad770999.
	for user, want := range map[string]int{"": 0x99, "a": 0x5b, "abc": 0x99} {
		if got := Partition([]byte(user)); got != want {
			t.Errorf("%q is in partition %d, want %d", user, got, want)
		}
	}
	names := owners(weighing(1, 1, 2))
	if got, want := strings.ReplaceAll(strings.Join(names[:32], ""), "cell-", ""), "02021102112211121202122200222221"; got != want {
		t.Errorf("the first partitions belong to %s, want %s", got, want)
	}
}

func TestSharesFollowWeights(t *testing.T) {
	cells, shares := weighing(1, 0, 3, 4), map[string]int{}
	for _, name := range owners(cells) {
		shares[name]++
	}
	for _, cell := range cells {
		if got, fair := shares[cell.Name], cell.Weight*Partitions/8; got < fair*7/10 || got > fair*13/10 {
			t.Errorf("%s has %d partitions, want about %d", cell.Name, got, fair)
		}
	}
}

func TestChangingOneCellMovesOnlyItsPartitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := weighing(rapid.SliceOfN(rapid.IntRange(1, 10), 2, 6).Draw(t, "weights")...)
		changed := rapid.Permutation(slices.Clone(cells)).Draw(t, "order")
		was := changed[0].Weight
		changed[0].Weight = rapid.IntRange(0, 20).Draw(t, "weight")
		before, after := owners(cells), owners(changed)
		for p := range before {
			gained, lost := after[p] == changed[0].Name && changed[0].Weight > was, before[p] == changed[0].Name && changed[0].Weight < was
			if before[p] != after[p] && !gained && !lost {
				t.Fatalf("partition %d moved from %s to %s", p, before[p], after[p])
			}
		}
	})
}

func TestCandidates(t *testing.T) {
	cells := weighing(1, 1, 1)
	cells[1].Stateless, cells[2].Stateless = true, true
	table := NewTable(cells, breaker.Defaults(), nil, slog.New(slog.DiscardHandler))
	want := map[string]string{"cell-0": "00", "cell-1": "1122", "cell-2": "2211"}
	for partition, owner := range owners(cells) {
		first, got := slices.Collect(table.Route(partition, "", Call{}).Candidates()), ""
		for _, instance := range first {
			got += strings.TrimPrefix(instance.Cell.Name, "cell-")
		}
		if got != want[owner] || first[0] == first[1] || slices.Collect(table.Route(partition, "", Call{}).Candidates())[0] != first[1] {
			t.Fatalf("partition %d: cells %s, want %s, with instances taking turns", partition, got, want[owner])
		}
	}
}

func TestBreakerOutlivesATableUnlessItsSettingsChange(t *testing.T) {
	settings, log := breaker.Defaults(), slog.New(slog.DiscardHandler)
	old := NewTable(weighing(1, 1)[1:], settings, nil, log)
	was := old.Instances[0]
	if NewTable(weighing(1, 5), settings, old, log).Find(was).Breaker != was.Breaker {
		t.Error("adding a cell replaced another's breaker")
	}
	if settings.Probes++; NewTable(weighing(1, 1), settings, old, log).Find(was).Breaker.Config() != settings {
		t.Error("new breaker settings were ignored")
	}
}

func TestValidUser(t *testing.T) {
	for user, want := range map[string]bool{
		"a b": true, "用户": true, strings.Repeat("u", 255): true,
		strings.Repeat("u", 256): false, "": false, " a": false, "a ": false, "a\nb": false, "a\x7f": false, "\xff": false,
	} {
		if ValidUser([]byte(user)) != want {
			t.Errorf("%q: want %v", user, want)
		}
	}
}

func TestCellsConfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cells.yaml")
	for text, want := range map[string]string{
		`{name: a, instances: ["https://a.invalid/"]}`:                 "a.invalid:443 a.invalid 1",
		`{name: a, instances: ["link://[::1]:80"], weight: 3}`:         "[::1]:80 [::1]:80 3",
		`{name: a, instances: ["http://a:1"], weight: 0}`:              "weight above 0",
		`{name: a, instances: ["a:1"]}`:                                "write an instance as",
		`{name: a, instances: ["http://a/v1"]}`:                        "remove the rest",
		`{name: a, instances: ["http://user:password@a"]}`:             "remove the rest",
		`{name: a, instances: ["links://a"]}`:                          "a port",
		`{name: a, instances: ["link://192.0.2.1:1"]}`:                 "loopback only",
		`{name: a, instances: ["http://a", "http://a:80"]}`:            "listed twice",
		`{name: a, instances: ["links://a:1", "http://a"]}`:            "must be links, or all HTTP",
		`{name: a, instances: ["links://a:1"], stateless: true}`:       "cannot be stateless",
		`{name: a, instances: ["http://a"]}, {name: a, instances: []}`: "used twice",
		`{name: a, instances: ["links://a:1", "link://localhost:1"]}`:  "all be link://",
	} {
		if err := os.WriteFile(path, []byte("["+text+"]"), 0o600); err != nil {
			t.Fatal(err)
		}
		var cells []CellConfig
		_, err := conf.Load(path, &cells, func(at conf.Place) { CheckCells(at, cells) })
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(cells[0].Instances[0].Address(), " ", cells[0].Instances[0].Authority(), " ", cells[0].Weight)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
