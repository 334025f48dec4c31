package token

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/router"
)

// A key verifies tokens of one algorithm, under one set of rules.
type key struct {
	id, alg     string
	material    any
	merchants   []string
	userClaim   string
	deviceClaim string
	leeway      time.Duration
	audience    string
	rules       []jwt.ParserOption

	identity string      // Equal for keys that accept exactly the same tokens.
	retired  atomic.Bool // It has left the config or its set, so what it verified no longer counts.

	lastScopes atomic.Pointer[[]string]
}

func newKey(section *Config, config *KeyConfig, id, alg string, material any) *key {
	k := &key{
		id: id, alg: alg, material: material, audience: config.Audience,
		merchants: config.Merchants, userClaim: section.UserClaim, deviceClaim: section.DeviceClaim, leeway: section.Leeway,
		rules: []jwt.ParserOption{
			jwt.WithValidMethods([]string{alg}), jwt.WithExpirationRequired(), jwt.WithLeeway(section.Leeway),
			jwt.WithIssuer(config.Issuer), jwt.WithJSONNumber(), jwt.WithStrictDecoding(),
		},
	}
	if config.Audience != "" {
		k.rules = append(k.rules, jwt.WithAudience(config.Audience))
	}
	bytes, isSecret := material.([]byte)
	if !isSecret {
		bytes, _ = x509.MarshalPKIXPublicKey(material) // algorithmsFor admits only kinds that it knows.
	}
	k.identity = fmt.Sprintf("%q", []any{id, alg, bytes, termsOf(section, config)})
	return k
}

// termsOf describes all that a key goes by besides its material. A reload that changes any of it replaces the key, or its set.
func termsOf(section *Config, config *KeyConfig) string {
	return fmt.Sprintf("%q", []any{config.Merchants, config.Issuer, config.Audience, section.UserClaim, section.DeviceClaim, section.Leeway})
}

// succeed returns next, with each key that is also in previous carried over, and retires the others.
func succeed(previous, next []*key) []*key {
	for _, old := range previous {
		if i := slices.IndexFunc(next, func(k *key) bool { return k.identity == old.identity }); i >= 0 {
			next[i] = old
		}
	}
	for _, old := range previous {
		if !slices.Contains(next, old) {
			old.retired.Store(true)
		}
	}
	return next
}

// fits reports whether a token's header could mean this key. The algorithm is the key's, never the token's choice.
func (k *key) fits(id, alg string) bool {
	return alg == k.alg && (id == k.id || id == "" || k.id == "")
}

var reasons = []struct{ cause, told error }{
	{jwt.ErrTokenSignatureInvalid, errSignature},
	{jwt.ErrTokenExpired, errExpired},
	{jwt.ErrTokenNotValidYet, errors.New("the token is not valid yet")},
	{jwt.ErrTokenRequiredClaimMissing, errors.New("the token lacks exp, or the iss or aud that this gateway requires")},
	{jwt.ErrTokenInvalidIssuer, errors.New("the token is from another issuer")},
	{jwt.ErrTokenInvalidAudience, errors.New("the token is for another audience")},
}

func (k *key) verify(text string, now time.Time) (*Claims, error) {
	claims := jwt.MapClaims{}
	rules := append(slices.Clip(k.rules), jwt.WithTimeFunc(func() time.Time { return now }))
	_, err := jwt.ParseWithClaims(text, claims, func(*jwt.Token) (any, error) { return k.material, nil }, rules...)
	if err != nil {
		for _, reason := range reasons {
			if errors.Is(err, reason.cause) {
				return nil, reason.told
			}
		}
		return nil, errMalformed
	}
	if k.audience == "" && claims["aud"] != nil { // RFC 7519, 4.1.3. Its issuer may sign for other applications with this key.
		return nil, errAudienceNamed
	}

	var user string
	switch value := claims[k.userClaim].(type) {
	case string:
		user = value
	case json.Number:
		if _, isInteger := new(big.Int).SetString(value.String(), 10); isInteger {
			user = value.String()
		}
	}
	// The decoder turns broken text into U+FFFD, which would make two users one.
	if !router.ValidUser([]byte(user)) || strings.ContainsRune(user, utf8.RuneError) {
		return nil, fmt.Errorf("the token's %s claim must be an integer, or %s", k.userClaim, router.UserRule)
	}
	scope, isText := claims["scope"].(string)
	if !isText && claims["scope"] != nil {
		return nil, errors.New("the token's scope claim must be one string, with spaces between the scopes")
	}
	expires, _ := claims.GetExpirationTime() // The parser has required it.
	device, isText := claims[k.deviceClaim].(string)
	if _, bound := claims[k.deviceClaim]; bound && (!isText || device == "") {
		return nil, fmt.Errorf("the token's %s claim must name a device, as text", k.deviceClaim)
	}
	// An ECDSA signature can be rewritten and stay good, so only what it signs tells one token from another.
	digest := sha256.Sum256([]byte(text[:strings.LastIndexByte(text, '.')]))
	number, _ := claims["auth_time"].(json.Number)
	authenticated, _ := number.Float64() // With none, it was long ago.
	acr, _ := claims["acr"].(string)
	c := &Claims{Scopes: k.scopesOf(scope), Device: device, key: k, expires: expires.Add(k.leeway).Unix()}
	both := fmt.Appendf(c.text[:0], "%s%x %.0f %.255s", user, digest[:8], authenticated, acr)
	c.User, c.Session = slices.Clip(both[:len(user)]), slices.Clip(both[len(user):])
	return c, nil
}

// scopesOf shares one list among tokens that have the same scopes, as most do, so that it stays in the processor's cache.
func (k *key) scopesOf(claim string) []string {
	scopes := strings.Fields(claim)
	if last := k.lastScopes.Load(); last != nil && slices.Equal(*last, scopes) {
		return *last
	}
	k.lastScopes.Store(&scopes)
	return scopes
}
