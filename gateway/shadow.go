package gateway

import (
	"bytes"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/valyala/fasthttp"

	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/internal/problem"
	"tollgate/router"
)

// Marked requests are served by a second Gateway behind the same listener. It has the same routes and rates, but
// buckets, nonces, breakers and metrics of its own, no channel, and no cell but the shadow ones.

// HeaderPressureMark is "true" on every request of a shadow key, and absent from all others.
const HeaderPressureMark = "X-Pressure-Mark"

// shadowPrefix begins the name of every shadow cell, and of no other. A cell's name is in its database for life
// and in every link handshake, so no slip in an address can put one kind in the other's place.
const shadowPrefix = "shadow-"

// ShadowConfig is where a shadow deployment's cells are.
type ShadowConfig struct {
	LinkSecret conf.Secret         `yaml:"link_secret"` // The shadow deployment's `link.secret`. Required.
	Cells      []router.CellConfig `yaml:"cells"`       // The shadow deployment's cells, whose names begin with `shadow-`. Required.
}

func (s *Settings) checkShadow(root conf.Place) {
	checkCellKinds(root.At("cells"), s.Cells, s.IsShadow)
	if at := root.At("gateway", "shadow"); s.Shadow != nil {
		at.Require(!s.IsShadow, "this is a shadow deployment itself; list its cells under cells")
		s.Shadow.LinkSecret.Check(at.At("link_secret"))
		at.At("link_secret").Require(s.Shadow.LinkSecret != s.Link.Secret && s.Shadow.LinkSecret != s.Link.AlsoAccept, "this secret is also link.secret; give the shadow deployment its own")
		at.At("cells").Require(len(s.Shadow.Cells) > 0, "list the shadow deployment's cells")
		router.CheckCells(at.At("cells"), s.Shadow.Cells)
		checkCellKinds(at.At("cells"), s.Shadow.Cells, true)
	}
	for i, merchant := range s.Merchants {
		for j, key := range merchant.Keys {
			at := root.At("merchants", i, "keys", j)
			at.Require(key.Shadow || !s.IsShadow, "a shadow deployment takes no live key; remove it, or make a new one with shadow: true")
			at.Require(!key.Shadow || s.IsShadow || s.Shadow != nil, "a shadow key needs gateway.shadow, which says where its requests go")
			at.Require(s.Shadow == nil || key.Secret != s.Shadow.LinkSecret, "its secret is also gateway.shadow.link_secret; give each its own")
		}
	}
	for i, route := range s.Routes {
		root.At("gateway", "routes", i).Require(!s.IsShadow || route.Auth != AuthToken, "a token alone is neither live nor shadow; ask for a signature")
	}
}

func checkCellKinds(at conf.Place, cells []router.CellConfig, shadow bool) {
	for i, cell := range cells {
		named := strings.HasPrefix(cell.Name, shadowPrefix)
		at.At(i, "name").Require(named == shadow, "the names of shadow cells, and only theirs, begin with %s", shadowPrefix)
		at.At(i, "instances").Require(!shadow || router.UsesLink(cells[i:i+1]), "only a link proves that a cell is a shadow one; use link:// or links://")
	}
}

// applyShadow lists what the shadow gateway is given, so that whatever else Settings holds stays the live one's.
func (g *Gateway) applyShadow(live Settings) error {
	if live.Shadow == nil {
		return nil
	}
	config := *live.Config
	config.Shadow, config.StateDir = nil, filepath.Join(live.StateDir, "shadow")
	settings := Settings{
		Config: &config, IsShadow: true, Tokens: live.Tokens, Merchants: live.Merchants, Routing: live.Routing,
		Cells: live.Shadow.Cells, Link: link.Secrets{Secret: live.Shadow.LinkSecret}, Owners: live.ShadowOwners, Inherited: live.Inherited,
	}
	if shadow := g.shadow.Load(); shadow != nil {
		return shadow.Apply(settings)
	}
	shadow, err := New(settings, g.log.With("traffic", "shadow"), g.now)
	g.shadow.Store(shadow)
	return err
}

// dispatch parts the two kinds of traffic, before either has used anything of the other's.
func (g *Gateway) dispatch(ctx *fasthttp.RequestCtx) {
	if g.snapshot.Load().Shadow == nil || ctx.Request.Header.Peek(HeaderPressureMark) == nil {
		g.handle(ctx)
		return
	}
	g.bodies.release(&ctx.Request.Header)
	if g.shadow.Load().handle(ctx); g.draining.Load() {
		ctx.Response.SetConnectionClose()
	}
}

var (
	errMarkValue     = problem.InvalidRequest.New("send %s: true, or leave it out", HeaderPressureMark)
	errUnmarked      = problem.Forbidden.New("this is a shadow key; send %s: true with it", HeaderPressureMark)
	errMarkedKeyless = problem.Forbidden.New("this route takes no key, so it takes no %s", HeaderPressureMark)
	errMarkedLive    = problem.Forbidden.New("this is a live key; use a shadow key with %s", HeaderPressureMark)
	errMarkedChannel = problem.Forbidden.New("this route goes to real channels, so it takes no shadow traffic")
)

// checkMark lets a request pass only if its mark, its key and this gateway are of one kind.
func (x *exchange) checkMark() *problem.Problem {
	if x.mark == nil {
		key := x.key
		if key == nil { // A route that asks for no key is no way round.
			key = x.config.keys[string(x.keyID)]
		}
		if key != nil && key.shadow {
			return errUnmarked
		}
		return nil
	}
	switch {
	case string(x.mark) != "true":
		return errMarkValue
	case x.key == nil:
		return errMarkedKeyless
	case !x.key.shadow || !x.config.IsShadow:
		return errMarkedLive
	case x.route.Channels != nil:
		return errMarkedChannel
	default:
		return nil
	}
}

var metricName = regexp.MustCompile(`(?m)^(# \w+ )?tollgate_`)

// writeShadowMetrics gives them names of their own, which no alert on live traffic matches.
func (g *Gateway) writeShadowMetrics(w io.Writer) {
	if g.snapshot.Load().Shadow != nil {
		var text bytes.Buffer
		g.shadow.Load().WriteMetrics(&text)
		_, _ = w.Write(metricName.ReplaceAll(text.Bytes(), []byte("${1}tollgate_shadow_")))
	}
}
