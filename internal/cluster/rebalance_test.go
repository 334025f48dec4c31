package cluster

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/link"
	"tollgate/router"
)

func TestANinthCellIsGivenAboutANinth(t *testing.T) {
	var cells []router.CellConfig
	for i := range 9 {
		cells = append(cells, router.CellConfig{Name: fmt.Sprint("cell-", i), Weight: 1})
	}
	var before Status
	for number := range router.Home + 1 {
		before.Partitions = append(before.Partitions, &Partition{Number: number, Owner: cells[router.Rank(cells[:8], number)[0]].Name, Epoch: 1})
	}
	if steps := Plan(cells[:8], []Status{before}, nil); steps != nil {
		t.Errorf("with no change, the plan is %v", steps)
	}
	moved := 0
	for _, step := range Plan(cells, []Status{before}, nil) {
		if moved += len(step.Partitions); step.To != "cell-8" {
			t.Errorf("%v is between two old cells", step)
		}
	}
	if moved < 19 || moved > 38 { // 257 / 9, give or take two standard deviations.
		t.Errorf("%d partitions would move", moved)
	}
}

func TestARebalanceWaitsOutAnEarlierCopyOnlyWhileItLives(t *testing.T) {
	usual := giveUpAfter
	giveUpAfter = 200 * time.Millisecond // Less than a round.
	defer func() { giveUpAfter = usual }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var rounds, pulse atomic.Int64
	secrets := link.Secrets{Secret: "secret"}
	server := &link.Server{Cell: "east", Secrets: func() link.Secrets { return secrets }, Log: slog.New(slog.DiscardHandler), Commands: func(_ *link.Request, reply *link.Reply) {
		status := Status{Cell: "east"}
		for number := range router.Home + 1 {
			status.Partitions = append(status.Partitions, &Partition{Number: number, Owner: "east", Epoch: 1})
		}
		if round := rounds.Add(1); round < 4 {
			status.Partitions[0].Stage, status.Partitions[0].Move = Arriving, &Move{Beat: round * pulse.Load()}
		}
		reply.Status = http.StatusOK
		reply.Body, _ = json.Marshal(status)
	}}
	go func() { _ = server.Serve(listener) }()
	defer listener.Close()
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	cells := New([]router.CellConfig{{Name: "east", Weight: 1, Instances: []router.Endpoint{{Scheme: "link", Host: host, Port: port}}}}, secrets)
	defer cells.Close()
	for _, beat := range []int64{0, 1} {
		rounds.Store(0)
		pulse.Store(beat)
		if err := cells.Rebalance(t.Context(), nil, func(Progress) {}); (err == nil) != (beat == 1) {
			t.Errorf("with %d beats a round: %v", beat, err)
		}
	}
}
