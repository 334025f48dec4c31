package sim

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/valyala/fasthttp"
)

// The protocols.
const (
	generic = "generic"
	stripe  = "stripe"
	alipay  = "alipay"
	wechat  = "wechatpay"
)

// A wire is one call, in the words of its protocol.
type wire interface {
	// admit reads the call and checks who signed it.
	admit() error
	// act does what it asks, with the books locked.
	act() (result any, err error)
	// reply writes the result or the error.
	reply(result any, err error)
}

// A call is one request to a channel.
type call struct {
	*Server
	ctx           *fasthttp.RequestCtx
	channel, path string
	protocol      string
	id            string // What the * of its route stood for.

	mishap string        // What goes wrong with this call, as a scenario's name.
	delay  time.Duration // Between acting and answering.
	news   []news        // To send once the books are written.
}

// The errors that every protocol has its own words for.
var (
	errRefused     = errors.New("the channel is not accepting this")
	errUnfit       = errors.New("the amount is not one that the channel takes")
	errRateLimited = errors.New("too many requests")
	errBroken      = errors.New("something went wrong at the channel")
	errIgnored     = errors.New("the call is never answered")
	errUnpaid      = errors.New("the charge has not been paid")
	errTooMuch     = errors.New("the refund is for more than is left of the charge")
	errNotReady    = errors.New("the statement for that day is not ready")
)

// A problem is an error in one protocol's words.
type problem struct {
	status        int
	code, message string
	param         string // The parameter at fault, for Stripe.
}

func (p *problem) Error() string { return p.message }

func fail(status int, code, format string, args ...any) error {
	return &problem{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

// A phrasebook has a protocol's status and code for each shared error.
type phrasebook map[error]problem

func (b phrasebook) explain(err error) problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return *p
	}
	p, known := b[err]
	if !known {
		p = b[errBroken]
	}
	p.message = err.Error()
	return p
}

// object is JSON that is only written.
type object = map[string]any

func (c *call) serve(protocol string, w wire) {
	c.protocol = protocol
	var result any
	err := w.admit()
	if err == nil {
		err = c.transact(func() (err error) {
			c.mishap, c.delay = c.faults[c.channel].draw()
			if err = c.turnedAway(); err == nil {
				result, err = w.act()
			}
			return err
		})
	}
	c.sleep(c.delay)

	switch f, isFile := result.(file); {
	case c.mishap == hang || c.mishap == timeout:
		c.hang()
	case c.mishap == charge502:
		c.ctx.Error("502 Bad Gateway", http.StatusBadGateway)
	case c.mishap == garbage:
		c.ctx.Success("application/json", []byte("{\"status\":\"succ\x00\xff<html>"))
	case isFile && err == nil:
		c.ctx.SetContentType(f.contentType)
		c.ctx.SetBodyStreamWriter(func(to *bufio.Writer) { f.write(to) })
	default:
		w.reply(result, err)
	}
}

// transact runs change with the books locked. What it puts in them is written before anyone is told.
func (c *call) transact(change func() error) error {
	c.mu.Lock()
	err := c.books.broken
	if err == nil {
		err = change()
	}
	unwritten := c.books.flush()
	c.mu.Unlock()
	if unwritten != nil {
		c.log.Error("the simulator cannot keep its books", "error", unwritten)
		return errBroken
	}
	for _, n := range c.news {
		c.send(n)
	}
	return err
}

// is matches the call against a method and a path, in which a * stands for one segment.
func (c *call) is(route string) bool {
	method, pattern, _ := strings.Cut(route, " ")
	before, after, wild := strings.Cut(pattern, "*")
	id, begins := strings.CutPrefix(c.path, before)
	id, ends := strings.CutSuffix(id, after)
	if method != string(c.ctx.Method()) || !begins || !ends || wild != (id != "") || strings.Contains(id, "/") {
		return false
	}
	c.id = id
	return true
}

func (c *call) header(name string) string { return string(c.ctx.Request.Header.Peek(name)) }

func (c *call) query(name string) string { return string(c.ctx.QueryArgs().Peek(name)) }

// form reads the query and a form-encoded body together.
func (c *call) form() (url.Values, error) {
	body := c.ctx.PostBody()
	if len(body) > 0 && !strings.HasPrefix(c.header("Content-Type"), "application/x-www-form-urlencoded") {
		return nil, errors.New("the body must be application/x-www-form-urlencoded")
	}
	return url.ParseQuery(string(c.ctx.URI().QueryString()) + "&" + string(body))
}

// link returns the address of a path under this channel.
func (c *call) link(path string) string {
	return "http://" + string(c.ctx.Host()) + "/" + c.channel + "/" + path
}

// hang holds the connection until the caller gives up.
func (c *call) hang() {
	c.ctx.HijackSetNoResponse(true)
	c.ctx.Hijack(func(conn net.Conn) {
		_ = conn.SetDeadline(time.Now().Add(3 * time.Minute))
		_, _ = conn.Read(make([]byte, 1))
	})
}

func (c *call) writeJSON(status int, value any) {
	c.ctx.SetStatusCode(status)
	c.ctx.SetContentType("application/json")
	c.ctx.Response.SetBodyRaw(encode(value))
}

var jsonOptions = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

func encode(value any) []byte {
	text, _ := json.Marshal(value, jsonOptions) // Only text that is not UTF-8 could fail, and that is replaced.
	return text
}

// clockOf returns the time on whichever clock a call's Unix stamp is within five minutes of. A test may have
// given the injected clock to the caller too, or only to the simulator.
func (s *Server) clockOf(stamp string) (now time.Time, fresh bool) {
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	for _, now := range [...]time.Time{s.now(), time.Now()} {
		if now.Sub(time.Unix(seconds, 0)).Abs() < 5*time.Minute {
			return now, true
		}
	}
	return now, false
}

// digest names its parts in 32 characters.
func digest(parts ...any) string {
	sum := sha256.Sum256(encode(parts))
	return hex.EncodeToString(sum[:16])
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}
