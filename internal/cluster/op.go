package cluster

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/link"
	"tollgate/internal/problem"
)

// An Op is a command between Tollgate's own processes, with the types of its question and its answer.
// The admin listener passes none on.
type Op[In, Out any] struct {
	Name    string
	Timeout time.Duration // 30 s if zero.
}

// None is the question or the answer of an Op that needs none.
type None = struct{}

// OpMethod is the method of an Op's command, whose target is its name.
const OpMethod = "OP"

// An Endpoint is a cell's side of an Op.
type Endpoint struct {
	Name  string
	Serve func(body []byte) (any, error)
}

// Endpoint returns the op as served by a function.
func (op Op[In, Out]) Endpoint(serve func(In) (Out, error)) Endpoint {
	return Endpoint{op.Name, func(body []byte) (any, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, problem.InvalidRequest.New("cannot read the command %s: %v", op.Name, err)
		}
		return serve(in)
	}}
}

// Ask asks one cell.
func (op Op[In, Out]) Ask(c *Cluster, cell string, in In) (Out, error) {
	return op.send(in, func(request link.Request) (link.Reply, error) {
		return c.Command(cell, request, cmp.Or(op.Timeout, commandTimeout))
	})
}

// AskOwner asks whichever cell owns a partition.
func (op Op[In, Out]) AskOwner(c *Cluster, partition int, in In) (Out, error) {
	return op.send(in, func(request link.Request) (link.Reply, error) { return c.ToOwner(partition, request) })
}

// An Answer is one cell's.
type Answer[Out any] struct {
	Cell string
	Out  Out
	Err  error
}

// AskAll asks every cell at once, and gives their answers in the config's order.
func (op Op[In, Out]) AskAll(c *Cluster, in In) []Answer[Out] {
	return each(c, func(cell string) (Out, error) { return op.Ask(c, cell, in) })
}

func each[Out any](c *Cluster, ask func(cell string) (Out, error)) []Answer[Out] {
	cells := c.Cells()
	answers := make([]Answer[Out], len(cells))
	var asking sync.WaitGroup
	for i, cell := range cells {
		asking.Go(func() {
			out, err := ask(cell.Name)
			answers[i] = Answer[Out]{cell.Name, out, err}
		})
	}
	asking.Wait()
	return answers
}

func (op Op[In, Out]) send(in In, command func(link.Request) (link.Reply, error)) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	reply, err := command(link.Request{Method: []byte(OpMethod), Target: []byte(op.Name), Body: body})
	if err != nil {
		return out, err
	}
	if reply.Status != http.StatusOK {
		return out, problem.In(reply.Body)
	}
	return out, json.Unmarshal(reply.Body, &out)
}
