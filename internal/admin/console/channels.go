package console

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"tollgate/channels"
	"tollgate/internal/admin"
	"tollgate/internal/chart"
)

type channelsPage struct {
	Part[admin.List[admin.ChannelsView]]
	SeenBy   string // Each process learns from its own calls, so one's view is shown at a time.
	Channels []channelCard
	Charts   []chart.Chart
}

type channelCard struct {
	channels.Standing
	Colour string
	Only   []string // The methods that would have no channel without it.
	Points []points
}

// points are what one part of a score has earned.
type points struct {
	Name         string
	Earned, Most float64
}

func loadChannels(v *visit) any {
	p := channelsPage{Part: get[admin.List[admin.ChannelsView]](v, "/channels")}
	views := slices.DeleteFunc(slices.Clone(p.Value.Data), func(view admin.ChannelsView) bool { return view.Error != "" })
	if len(views) == 0 {
		return p
	}
	view := views[max(0, slices.IndexFunc(views, func(view admin.ChannelsView) bool { return view.SeenBy == v.Query.Get("seen_by") }))]

	t := loadTraffic(v)
	var shares, successes []*chart.Curve
	for i, c := range view.Channels {
		most := func(weight float64) float64 { return 100 * weight / c.Weights.Sum() }
		p.Channels = append(p.Channels, channelCard{c, colour(i), view.OnlyAt(c), []points{
			{"Success", c.Parts.Success, most(c.Weights.Success)}, {"Latency", c.Parts.Latency, most(c.Weights.Latency)},
			{"Fee", c.Parts.Fee, most(c.Weights.Fee)}, {"Headroom", c.Parts.Headroom, most(c.Weights.Headroom)},
			{"User’s last", c.Parts.Affinity, most(c.Weights.Affinity)},
		}})
		shares = append(shares, t.share(c.Name, colour(i), func(s admin.Sample) (float64, float64) { return s.Channels[c.Name].Sent, allChannels(s).Sent }))
		successes = append(successes, t.share(c.Name, colour(i), func(s admin.Sample) (float64, float64) { return s.Channels[c.Name].Taken, s.Channels[c.Name].Sent }))
	}
	p.SeenBy, p.Charts = view.SeenBy, []chart.Chart{t.chart("Share of charges, %", 100, shares...), t.chart("Charges taken, %", 100, successes...)}
	return p
}

var channelActions = map[string]action{
	"drain": func(v *visit) (string, error) {
		seconds, _ := strconv.ParseInt(v.field("seconds"), 10, 64) // The API refuses 0.
		drain, err := post[channels.Drain](v, pathOf("channels", v.field("on"), "drain"), admin.DrainRequest{Reason: v.field("reason"), Seconds: seconds})
		return fmt.Sprintf("%s takes no new payments until %s UTC.", v.field("on"), drain.Until.Std().Format(time.DateTime)), err
	},
	"undrain": func(v *visit) (string, error) {
		return v.field("on") + " takes payments again.", v.send(pathOf("channels", v.field("on"), "undrain"), struct{}{})
	},
}
