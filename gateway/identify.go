package gateway

import (
	"bytes"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"tollgate/gateway/replay"
	"tollgate/gateway/token"
	"tollgate/internal/problem"
	"tollgate/internal/sign"
	"tollgate/router"
)

// caller is who sent a request, as far as has been proved.
type caller struct {
	address  netip.Addr
	claims   *token.Claims
	key      *signingKey
	merchant *merchant
	signedAt time.Time
}

const minNonce, maxNonce = 16, 64

var (
	errNoToken       = problem.InvalidToken.New("send Authorization: Bearer with the user's token, or sign with a server key")
	errUnsigned      = problem.InvalidSignature.New("send X-Key-Id, X-Timestamp, X-Nonce and X-Signature")
	errSignature     = problem.InvalidSignature.New("X-Key-Id is unknown, or X-Signature is not the hex HMAC-SHA256 of this request under its secret")
	errNonce         = problem.InvalidRequest.New("X-Nonce must be %d to %d printable ASCII characters", minNonce, maxNonce)
	errUser          = problem.InvalidRequest.New("X-User must be %s", router.UserRule)
	errOtherUser     = problem.Forbidden.New("X-User is not the token's user")
	errOtherDevice   = problem.InvalidToken.New("the token is bound to a device, and %s names another, or is missing", sign.HeaderDevice)
	errOtherMerchant = problem.Forbidden.New("the token's issuer does not speak for this merchant")
	errNotServer     = problem.Forbidden.New("this route is for server keys only")
	errReplayed      = problem.ReplayedNonce.New("X-Nonce has been used; sign every send, retries too, with a new one")
	errNoncesFull    = problem.Overloaded.New("the gateway can remember no more nonces just now; try again shortly")
)

// identify proves the user and the merchant, and works out what the call may do.
func (x *exchange) identify() *problem.Problem {
	auth, r := x.route.Auth, &x.call.Request
	if auth == AuthNone {
		return nil
	}
	if refusal := x.verifyToken(); refusal != nil {
		return refusal
	}
	if x.claims == nil && (auth == AuthToken || x.keyID == nil) {
		return errNoToken
	}
	if auth == AuthToken {
		if merchants := x.claims.Merchants(); len(merchants) == 1 {
			x.merchant = x.config.merchants[merchants[0]]
		}
	} else if refusal := x.verifyMerchant(); refusal != nil {
		return refusal
	}
	if x.merchant != nil {
		r.Merchant = x.merchant.id
	}
	return x.grantScopes()
}

func (x *exchange) verifyToken() *problem.Problem {
	const scheme = "Bearer "
	if x.authorization == nil {
		return nil
	}
	if len(x.authorization) < len(scheme) || !bytes.EqualFold(x.authorization[:len(scheme)], []byte(scheme)) {
		return errNoToken
	}
	var err error
	if x.claims, err = x.config.tokens.Verify(bytes.TrimSpace(x.authorization[len(scheme):]), x.began); err != nil {
		return problem.InvalidToken.New("%v", err)
	}
	if len(x.user) > 0 && !bytes.Equal(x.user, x.claims.User) {
		return errOtherUser
	}
	if device := x.claims.Device; device != "" && string(x.ctx.Request.Header.Peek(sign.HeaderDevice)) != device {
		return errOtherDevice
	}
	x.call.Request.User, x.call.Request.Session = x.claims.User, x.claims.Session
	return nil
}

func (x *exchange) verifyMerchant() *problem.Problem {
	r := &x.call.Request
	if x.keyID == nil || x.timestamp == nil || x.nonce == nil || x.signature == nil {
		return errUnsigned
	}
	if len(x.nonce) < minNonce || len(x.nonce) > maxNonce || slices.ContainsFunc(x.nonce, func(c byte) bool { return c-' ' > '~'-' ' }) {
		return errNonce
	}
	if x.claims == nil && x.user != nil {
		// An empty one is refused too: a user lost on the way must not turn into a merchant-wide call.
		if r.User = x.user; !router.ValidUser(x.user) {
			return errUser
		}
	}
	stamp, err := fasthttp.ParseUint(x.timestamp)
	now, window := x.began.UnixMilli(), x.config.ReplayWindow.Milliseconds()
	if err != nil || int64(stamp) < now-window || int64(stamp) > now+window {
		return problem.StaleTimestamp.New("X-Timestamp must be Unix milliseconds within %v of now, which is %d", x.config.ReplayWindow, now)
	}
	key := x.config.keys[string(x.keyID)]
	text := sign.Text{
		Method: r.Method, Target: r.Target, Timestamp: x.timestamp, Nonce: x.nonce,
		User: r.User, IdempotencyKey: r.IdempotencyKey, Body: r.Body,
	}
	switch {
	case key == nil || !key.Verify(&text, x.signature):
		return errSignature
	case x.claims == nil && !key.server:
		return errNoToken
	case x.route.Auth == AuthServer && !key.server:
		return errNotServer
	case x.claims != nil && !slices.Contains(x.claims.Merchants(), key.merchant.name):
		return errOtherMerchant
	}
	r.KeyID = x.keyID
	x.key, x.merchant, x.signedAt = key, key.merchant, time.UnixMilli(int64(stamp))
	return nil
}

// grants reports whether each credential that was presented allows the scope.
func (x *exchange) grants(scope string) bool {
	return (x.key == nil || slices.Contains(x.key.scopes, scope)) && (x.claims == nil || slices.Contains(x.claims.Scopes, scope))
}

func (x *exchange) grantScopes() *problem.Problem {
	for _, scope := range x.route.Scopes {
		if !x.grants(scope) {
			return problem.MissingScope(scope)
		}
	}
	r := &x.call.Request
	var offered []string
	if x.key != nil {
		offered = x.key.scopes
	} else {
		offered = x.claims.Scopes
	}
	for _, scope := range offered {
		if x.grants(scope) {
			r.AddScope(scope)
		}
	}
	return nil
}

func (g *Gateway) claimNonce(x *exchange) *problem.Problem {
	if x.config.refusesAll() {
		return errRefusingAll
	}
	if x.key == nil {
		return nil
	}
	err := g.nonces.Claim(x.merchant.id, x.nonce, x.signedAt, x.began.Add(-x.config.ReplayWindow))
	inFleet := err == nil && g.fleetNonces != nil
	if inFleet {
		err = g.claimInFleet(x)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, replay.ErrReplayed):
		return errReplayed
	case errors.Is(err, replay.ErrFull):
		return errNoncesFull
	case errors.Is(err, replay.ErrForgotten) && inFleet:
		return x.forgottenUpTo(g.fleetNonces.Floor())
	case errors.Is(err, replay.ErrForgotten):
		return x.forgottenUpTo(g.nonces.Floor())
	case inFleet:
		return errNoncesUnknown
	default:
		g.log.Error("cannot record a nonce", "error", err)
		return problem.Unavailable.New("the gateway cannot record nonces; try again shortly")
	}
}

func (x *exchange) forgottenUpTo(floor time.Time) *problem.Problem {
	refusal := problem.Unavailable.New("the gateway cannot tell replays signed up to %d; sign again after that", floor.UnixMilli())
	refusal.Wait = floor.Sub(x.began)
	return refusal
}
