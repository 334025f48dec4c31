package admin

import (
	"net/http"
	"slices"
	"time"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/controls"
	"tollgate/internal/problem"
)

// StandingsOp asks an instance of a cell how it sees the channels.
var StandingsOp = cluster.Op[cluster.None, []channels.Standing]{Name: "standings", Timeout: 2 * time.Second}

const (
	drainPrefix  = "drain/"
	longestDrain = 30 * 24 * time.Hour
)

// Drains returns those in the controls, by channel.
func Drains(d controls.Document) map[string]channels.Drain {
	return controls.Under[channels.Drain](d, drainPrefix)
}

// A ChannelsView is the channels as one cell, or this gateway, sees them. Each learns from its own calls.
type ChannelsView struct {
	SeenBy   string              `json:"seen_by"`
	Channels []channels.Standing `json:"channels"`
	Error    string              `json:"error,omitempty"`
}

// OnlyAt returns the methods of a channel that no other takes now, leaving out those that are drained or in maintenance.
func (v ChannelsView) OnlyAt(c channels.Standing) (methods []string) {
	for _, method := range c.Methods {
		if !slices.ContainsFunc(v.Channels, func(other channels.Standing) bool {
			return other.Name != c.Name && other.Drain == nil && !other.Maintenance && slices.Contains(other.Methods, method)
		}) {
			methods = append(methods, method)
		}
	}
	return methods
}

func (s *Server) listChannels(*http.Request, Operator) (any, error) {
	return List[ChannelsView]{Data: s.channelViews()}, nil
}

func (s *Server) channelViews() (views []ChannelsView) {
	if own := s.process.EdgeChannels(); len(own) > 0 {
		views = append(views, ChannelsView{SeenBy: "gateway", Channels: own})
	}
	for _, answer := range StandingsOp.AskAll(s.process.Cells, cluster.None{}) {
		view := ChannelsView{SeenBy: answer.Cell, Channels: answer.Out}
		if answer.Err != nil {
			view.Error = answer.Err.Error()
		}
		views = append(views, view)
	}
	return views
}

// A DrainRequest keeps new payments from a channel for a while.
type DrainRequest struct {
	Reason  string `json:"reason"`
	Seconds int64  `json:"seconds"`
}

func (s *Server) drain(r *http.Request, operator Operator) (any, error) {
	request, err := decode[DrainRequest](r)
	if err != nil {
		return nil, err
	}
	if request.Reason == "" || len(request.Reason) > 500 || request.Seconds < 1 || request.Seconds > int64(longestDrain.Seconds()) {
		return nil, problem.InvalidRequest.New("give a reason of up to 500 bytes, and from 1 second to 30 days")
	}
	name := r.PathValue("name")
	if known := s.state.Load().channels; !slices.Contains(known, name) {
		return nil, problem.NotFound.New("there is no such channel; there are %v", known)
	}
	drain := channels.Drain{Reason: request.Reason, Until: clock.At(time.Now()).Add(time.Duration(request.Seconds) * time.Second)}
	return drain, s.control(r, operator, drainPrefix+name, drain)
}

func (s *Server) undrain(r *http.Request, operator Operator) (any, error) {
	name := r.PathValue("name")
	if _, drained := Drains(s.process.Controls.Now())[name]; !drained && !slices.Contains(s.state.Load().channels, name) {
		return nil, problem.NotFound.New("there is no such channel")
	}
	return struct{}{}, s.control(r, operator, drainPrefix+name, nil)
}
