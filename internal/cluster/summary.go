package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tollgate/router"
)

// A Summary is a cell's status as operators see it.
type Summary struct {
	Cell       string           `json:"cell"`
	Error      string           `json:"error,omitempty"` // Set if it did not answer.
	Partitions []int            `json:"partitions"`      // Those that it owns.
	Records    int64            `json:"records"`         // In their journals.
	States     map[string][]int `json:"states"`          // Partitions that are moving or in doubt, by stage or doubt.
}

// Summaries is every cell's.
type Summaries []Summary

// Summarise reads the answers of a Refresh.
func Summarise(answers []Answer[Status]) (summaries Summaries) {
	for _, answer := range answers {
		s := Summary{Cell: answer.Cell, States: map[string][]int{}}
		if answer.Err != nil {
			s.Error = answer.Err.Error()
		}
		for _, p := range answer.Out.Partitions {
			if p.Owner == s.Cell {
				s.Partitions, s.Records = append(s.Partitions, p.Number), s.Records+p.Seq
			}
			for _, state := range []string{string(p.Stage), string(p.Doubt)} {
				if state != "" {
					s.States[state] = append(s.States[state], p.Number)
				}
			}
		}
		summaries = append(summaries, s)
	}
	return summaries
}

// Trouble returns what needs an operator, a line for each.
func (summaries Summaries) Trouble() (lines []string) {
	owned := map[int]bool{}
	for _, s := range summaries {
		for _, partition := range slices.Concat(s.Partitions, s.States[string(Ready)]) {
			owned[partition] = true
		}
		switch {
		case s.Error != "":
			lines = append(lines, s.Cell+" does not answer: "+s.Error)
		case s.States[string(Restored)] != nil:
			lines = append(lines, fmt.Sprintf("%s has been restored, or has lost commits. If its books are the best there are, run: tollgate cells confirm %[1]s", s.Cell))
		case s.States[string(Mending)] != nil:
			lines = append(lines, fmt.Sprintf("%s is mending its transfers after a restore. If the command that confirmed it has ended, run again: tollgate cells confirm %[1]s", s.Cell))
		case s.States[string(Disputed)] != nil:
			lines = append(lines, fmt.Sprintf("%s and another cell both claim %d partitions. If its books are the true ones, run: tollgate cells confirm %[1]s", s.Cell, len(s.States[string(Disputed)])))
		case s.States[string(Superseded)] != nil:
			lines = append(lines, fmt.Sprintf("%s has rows of %d partitions that another cell serves. Back it up, then delete them with: tollgate cells confirm %[1]s", s.Cell, len(s.States[string(Superseded)])))
		}
	}
	if missing := router.Home + 1 - len(owned); len(owned) == 0 && lines == nil {
		lines = append(lines, "No cell owns a partition yet; run: tollgate cells init")
	} else if missing > 0 {
		lines = append(lines, fmt.Sprintf("%d partitions are in no cell that has answered, so their users get 503; see docs/databases.md#backing-up-and-restoring", missing))
	}
	return lines
}

func (summaries Summaries) String() string {
	var text strings.Builder
	for _, s := range summaries {
		if s.Error != "" {
			continue
		}
		fmt.Fprintf(&text, "%s: %d partitions, %d journal records", s.Cell, len(s.Partitions), s.Records)
		for _, state := range slices.Sorted(maps.Keys(s.States)) {
			fmt.Fprintf(&text, ", %d %s", len(s.States[state]), state)
		}
		text.WriteString("\n")
	}
	return text.String()
}
