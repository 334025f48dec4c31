package app

import (
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/gateway"
	"tollgate/gateway/token"
	"tollgate/internal/admin"
)

// Credentials is what a caller needs.
type Credentials struct {
	URL        string `json:"url"`
	KeyID      string `json:"key_id"`
	Secret     string `json:"secret"`
	Token      string `json:"token"`
	AdminURL   string `json:"admin_url"`
	AdminToken string `json:"admin_token"`
	// ApproverToken is a second operator's, who can approve what the first proposes.
	ApproverToken string `json:"approver_token,omitempty"`
}

// Credentials returns the first merchant's first key, a server's if it has one, and the tokens of the first admin and
// the first operator with the role finance.
func (c *Config) Credentials() Credentials {
	found := Credentials{
		URL:      urlOf(c.Gateway.Listen, c.Gateway.TLS.Certificate != nil),
		AdminURL: urlOf(c.Admin.Listen, c.Admin.TLS.Certificate != nil),
	}
	key := c.firstKey()
	found.KeyID, found.Secret = key.ID, string(key.Secret)
	found.AdminToken, found.ApproverToken = c.firstToken(admin.RoleAdmin), c.firstToken(admin.RoleFinance)
	return found
}

func (c *Config) firstToken(role admin.Role) string {
	if i := slices.IndexFunc(c.Admin.Operators, func(o admin.Operator) bool { return o.Role == role }); i >= 0 {
		return string(c.Admin.Operators[i].Token)
	}
	return ""
}

// firstKey is blank if the config has no key of its own kind.
func (c *Config) firstKey() gateway.KeyConfig {
	key, _ := c.FirstKeyOfKind(c.Shadow)
	return key
}

func urlOf(listen string, secure bool) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if secure {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

// ErrNoTokenSecret means that the config can verify tokens but not make them.
var ErrNoTokenSecret = errors.New("making a token needs an HS256 key in tokens.keys that speaks for the first merchant")

// MintToken returns a user's token that lasts a day. With no scopes, it has all those of the key in Credentials.
func (c *Config) MintToken(user string, scopes ...string) (string, error) {
	i := slices.IndexFunc(c.Tokens.Keys, func(key token.KeyConfig) bool {
		return key.Secret != "" && (len(c.Merchants) == 0 || slices.Contains(key.Merchants, c.Merchants[0].ID))
	})
	if i < 0 {
		return "", ErrNoTokenSecret
	}
	if len(scopes) == 0 {
		scopes = c.firstKey().Scopes
	}
	key := c.Tokens.Keys[i]
	claims := jwt.MapClaims{c.Tokens.UserClaim: user, "scope": strings.Join(scopes, " "), "exp": time.Now().Add(24 * time.Hour).Unix()}
	if key.Issuer != "" {
		claims["iss"] = key.Issuer
	}
	if key.Audience != "" {
		claims["aud"] = key.Audience
	}
	minted := jwt.NewWithClaims(jwt.SigningMethodHS256, claims)
	if key.ID != "" {
		minted.Header["kid"] = key.ID
	}
	return minted.SignedString([]byte(key.Secret))
}

// FirstKeyOfKind returns the first merchant's first key of one kind, a server's if it has one.
func (c *Config) FirstKeyOfKind(shadow bool) (gateway.KeyConfig, error) {
	var keys []gateway.KeyConfig
	if len(c.Merchants) > 0 {
		keys = slices.DeleteFunc(slices.Clone(c.Merchants[0].Keys), func(key gateway.KeyConfig) bool { return key.Shadow != shadow })
	}
	if len(keys) == 0 && shadow {
		return gateway.KeyConfig{}, errors.New("the config's first merchant has no key with shadow: true")
	} else if len(keys) == 0 {
		return gateway.KeyConfig{}, errors.New("the config's first merchant has no live key; to use a shadow key, give --shadow")
	}
	return keys[max(0, slices.IndexFunc(keys, func(key gateway.KeyConfig) bool { return key.Server }))], nil
}
