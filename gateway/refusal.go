package gateway

import (
	"bytes"
	"strconv"

	"github.com/valyala/fasthttp"

	"tollgate/internal/problem"
)

// A wording is a refusal's body, in the parts around the request's id, and the series that counts it.
type wording struct {
	before, after []byte
	series        string
}

func wordingOf(refusal *problem.Problem) wording {
	const id = "(id)"
	body := refusal.JSON(id)
	at := bytes.LastIndex(body, []byte(id)) // The detail may quote anything, but it comes earlier.
	return wording{body[:at], body[at+len(id):], `tollgate_refusals_total{code="` + refusal.Code + `"}`}
}

// floodWordings are those that a flood meets, by their detail. Were each worded afresh, the garbage would swell
// the heap to twice what the flood's connections need.
var floodWordings = func() map[string]wording {
	all := map[string]wording{errTooManyCallers.Detail: wordingOf(errTooManyCallers), errNoncesFull.Detail: wordingOf(errNoncesFull)}
	for _, why := range sheddings {
		all[why.refusal.Detail] = wordingOf(why.refusal)
	}
	for _, refusal := range rateRefusals {
		all[refusal.Detail] = wordingOf(refusal)
	}
	return all
}()

// refuse replaces the response, and counts the refusal.
func (x *exchange) refuse(refusal *problem.Problem) {
	w, ready := floodWordings[refusal.Detail]
	if !ready {
		w = wordingOf(refusal)
	}
	response := &x.ctx.Response
	response.Reset()
	response.SetStatusCode(refusal.Status)
	response.Header.SetContentType(problem.ContentType)
	response.SetBody(w.before)
	response.AppendBody(x.call.Request.RequestID)
	response.AppendBody(w.after)
	if seconds := refusal.RetryAfter(); seconds > 0 {
		response.Header.Set(fasthttp.HeaderRetryAfter, strconv.Itoa(seconds))
	}
	if refusal.Kind == problem.InvalidToken {
		response.Header.Set("WWW-Authenticate", `Bearer error="invalid_token"`)
	}
	x.config.meters.set.GetOrCreateCounter(w.series).Inc()
}
