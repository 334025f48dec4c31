package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/internal/conf"
	"tollgate/internal/testkit"
)

const (
	secret  = "0123456789abcdefghijklmnopqrstuvwxyz"
	hmacKey = "{alg: HS256, secret: " + secret + "}"
)

var (
	now     = time.Unix(1_800_000_000, 0)
	rsaKey  = must(rsa.GenerateKey(rand.Reader, 2048))
	signers = map[string]crypto.Signer{
		"RS256": rsaKey, "PS256": rsaKey,
		"ES256": must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"EdDSA": ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		"small": must(rsa.GenerateKey(rand.Reader, 1024)),
		"P-384": must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// load checks a tokens section, beside which each signer's public key lies under its name.
func load(t testing.TB, section string, merchants ...string) (*Config, error) {
	dir, files := t.TempDir(), map[string][]byte{"tokens.yaml": []byte("{" + section + "}")}
	for name, signer := range signers {
		files[name] = pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(signer.Public()))})
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config := Defaults()
	_, err := conf.Load(filepath.Join(dir, "tokens.yaml"), &config, func(at conf.Place) { config.Check(at, merchants) })
	return &config, err
}

// verifier is for the audience that mint names.
func verifier(t testing.TB, previous *Verifier, section string) *Verifier {
	section = "audience: pay, " + section
	v := must(New(must(load(t, section)), previous, slog.New(slog.DiscardHandler)))
	t.Cleanup(v.Close)
	return v
}

// mint signs a token for alice that lasts a minute. A nil change removes the claim.
func mint(alg, kid string, changes jwt.MapClaims) []byte {
	claims := jwt.MapClaims{"sub": "alice", "exp": now.Unix() + 60, "iss": "login", "aud": "pay"}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(jwt.GetSigningMethod(alg), claims)
	token.Header["kid"] = kid
	var key any = []byte(secret)
	if signers[alg] != nil {
		key = signers[alg]
	}
	return []byte(must(token.SignedString(key)))
}

func expect(t *testing.T, v *Verifier, token []byte, want error) *Claims {
	t.Helper()
	claims, err := v.Verify(token, now)
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
	return claims
}

func TestEachKeyIsBoundToItsAlgorithm(t *testing.T) {
	for _, bound := range algorithms {
		t.Run(bound, func(t *testing.T) {
			key := hmacKey
			if bound != "HS256" {
				key = fmt.Sprintf("{alg: %s, public_key_file: %[1]s}", bound)
			}
			v := verifier(t, nil, "keys: ["+key+"]")
			for _, alg := range append([]string{"HS512"}, algorithms...) {
				expect(t, v, mint(alg, "", nil), map[bool]error{false: errNoKey}[alg == bound])
			}
			alice, bob := strings.Split(string(mint(bound, "", nil)), "."), strings.Split(string(mint(bound, "", jwt.MapClaims{"sub": "bob"})), ".")
			expect(t, v, []byte(alice[0]+"."+bob[1]+"."+alice[2]), errSignature)
		})
	}
}

func TestATokenForAnAudienceNeedsThatAudience(t *testing.T) {
	v := must(New(must(load(t, "keys: [{alg: RS256, public_key_file: RS256}]")), nil, slog.New(slog.DiscardHandler)))
	expect(t, v, mint("RS256", "", nil), errAudienceNamed)
	expect(t, v, mint("RS256", "", jwt.MapClaims{"aud": nil}), nil)
}

func TestKidPicksTheKey(t *testing.T) {
	v := verifier(t, nil, "keys: [{kid: old, alg: HS256, secret: x"+secret+"}, {kid: new, alg: HS256, secret: "+secret+"}]")
	for kid, want := range map[string]error{"new": nil, "": nil, "old": errSignature, "other": errNoKey} {
		expect(t, v, mint("HS256", kid, nil), want)
	}
}

func TestMalformedTokens(t *testing.T) {
	v, good := verifier(t, nil, "keys: ["+hmacKey+"]"), string(mint("HS256", "", nil))
	withHeader := func(header string) string {
		text := base64.RawURLEncoding.EncodeToString([]byte(header)) + "." + strings.Split(good, ".")[1]
		return text + "." + base64.RawURLEncoding.EncodeToString(must(jwt.SigningMethodHS256.Sign(text, []byte(secret))))
	}
	expect(t, v, []byte(withHeader(`{"alg":"HS256"}`)), nil)
	for _, text := range []string{"", "..", good + ".", good + "=", withHeader(`{"alg":"none","alg":"HS256"}`), withHeader(`{"alg":"HS256","crit":["b64"]}`)} {
		expect(t, v, []byte(text), errMalformed)
	}
}

func TestClaims(t *testing.T) {
	v := verifier(t, nil, "issuer: login, leeway: 5s, keys: ["+hmacKey+"]")
	for _, row := range []struct {
		name, claim string
		value       any
		want        string
	}{
		{"scopes", "scope", "a  b", "alice [a b]"},
		{"scopes as a list", "scope", []string{"a"}, "one string"},
		{"user id beyond a double", "sub", json.Number("9007199254740993"), "9007199254740993 []"},
		{"fractional user", "sub", 1.5, "must be an integer"},
		{"no user", "sub", nil, "sub claim"},
		{"user with a newline", "sub", "a\nb", "sub claim"},
		{"user with half a surrogate pair", "sub", json.RawMessage(`"a\ud800"`), "sub claim"},
		{"never expires", "exp", nil, "lacks exp"},
		{"expired within the leeway", "exp", now.Unix() - 4, "alice []"},
		{"expired", "exp", now.Unix() - 5, "has expired"},
		{"early", "nbf", now.Unix() + 6, "not valid yet"},
		{"other issuer", "iss", "other", "another issuer"},
		{"no issuer", "iss", nil, "lacks"},
		{"several audiences", "aud", []string{"other", "pay"}, "alice []"},
		{"other audience", "aud", "other", "another audience"},
		{"no audience", "aud", nil, "lacks"},
	} {
		claims, err := v.Verify(mint("HS256", "", jwt.MapClaims{row.claim: row.value}), now)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %v", claims.User, claims.Scopes)
		}
		if !strings.Contains(got, row.want) {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		}
	}
}

func TestCachedTokenLastsAsLongAsItAndItsKeyDo(t *testing.T) {
	const section = "keys: [" + hmacKey + "]"
	v, token := verifier(t, nil, section), mint("HS256", "", jwt.MapClaims{"uid": 7})
	first := expect(t, v, token, nil)
	if v = verifier(t, v, section); expect(t, v, token, nil) != first {
		t.Error("a reload made the token be verified again")
	}
	if _, err := v.Verify(token, now.Add(time.Minute)); !errors.Is(err, errExpired) {
		t.Errorf("at its expiry: got %v", err)
	}
	if v = verifier(t, v, "user_claim: uid, "+section); string(expect(t, v, token, nil).User) != "7" {
		t.Error("the user was cached across a change of user_claim")
	}
	expect(t, verifier(t, v, "user_claim: uid, keys: [{alg: HS256, secret: x"+secret+"}]"), token, errSignature)
}

func TestCacheIsBounded(t *testing.T) {
	v := verifier(t, nil, "cache_size: 128, keys: ["+hmacKey+"]")
	for user := range 2000 {
		expect(t, v, mint("HS256", "", jwt.MapClaims{"sub": user}), nil)
	}
	if got := v.Cached(); got != 128 {
		t.Errorf("%d tokens are cached, want 128", got)
	}
}

// An issuer publishes a key set.
type issuer struct {
	key     string // Its entry in the config.
	body    atomic.Value
	fetches atomic.Int32
}

func newIssuer(t *testing.T, refresh string, keys ...string) *issuer {
	i := new(issuer)
	i.publish(keys...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		i.fetches.Add(1)
		_, _ = io.WriteString(w, i.body.Load().(string))
	}))
	t.Cleanup(server.Close)
	i.key = fmt.Sprintf("{jwks_url: %q, issuer: login, audience: pay, refresh: %s}", server.URL, refresh)
	return i
}

func (i *issuer) publish(keys ...string) { i.body.Store(`{"keys":[` + strings.Join(keys, ",") + "]}") }

func jwk(kid, more string) string {
	return fmt.Sprintf(`{"kty":"RSA","kid":%q,"e":"AQAB","n":%q%s}`, kid, base64.RawURLEncoding.EncodeToString(rsaKey.N.Bytes()), more)
}

func TestKeySetYieldsOnlyPublicSigningKeys(t *testing.T) {
	symmetric := fmt.Sprintf(`{"kty":"oct","kid":"d","alg":"HS256","k":%q}`, base64.RawURLEncoding.EncodeToString([]byte(secret)))
	v := verifier(t, nil, "keys: ["+newIssuer(t, "1h", jwk("a", ""), jwk("b", `,"alg":"PS256"`), jwk("c", `,"use":"enc"`), symmetric).key+"]")
	expect(t, v, mint("RS256", "a", nil), nil)
	expect(t, v, mint("PS256", "b", nil), nil)
	for kid, alg := range map[string]string{"a": "PS256", "b": "RS256", "c": "RS256", "d": "HS256"} {
		expect(t, v, mint(alg, kid, nil), errNoKey)
	}
}

func TestNewKidCausesOneFetch(t *testing.T) {
	for name, others := range map[string]string{"alone": "", "beside a key with no kid": ", {alg: RS256, public_key_file: RS256, issuer: staff}"} {
		t.Run(name, func(t *testing.T) {
			i := newIssuer(t, "1h", jwk("old", ""))
			v, old := verifier(t, nil, "keys: ["+i.key+others+"]"), mint("RS256", "old", nil)
			expect(t, v, old, nil)
			i.publish(jwk("new", ""))
			expect(t, v, mint("RS256", "new", nil), nil)
			for n := range 5 {
				expect(t, v, mint("ES256", fmt.Sprint("made-up-", n), nil), errNoKey)
			}
			if _, err := v.Verify(old, now); err == nil {
				t.Error("a cached token outlived its key")
			}
			if got := i.fetches.Load(); got != 2 {
				t.Errorf("%d fetches, want 2", got)
			}
		})
	}
}

func TestKeyWithdrawnByTheIssuerStopsWorking(t *testing.T) {
	i := newIssuer(t, "1s", jwk("a", ""), jwk("b", ""))
	v, token := verifier(t, nil, "keys: ["+i.key+"]"), mint("RS256", "a", nil)
	expect(t, v, token, nil)
	i.publish(jwk("b", ""))
	testkit.Eventually(t, "the token is refused", func() bool {
		_, err := v.Verify(token, now)
		return errors.Is(err, errNoKey)
	})
}

func TestIssuerWithdrawsEveryKey(t *testing.T) {
	i := newIssuer(t, "1h", jwk("a", ""))
	v := verifier(t, nil, "keys: ["+i.key+"]")
	i.publish()
	expect(t, v, mint("RS256", "b", nil), errNoKey) // Causes a fetch.
	expect(t, v, mint("RS256", "a", nil), errNoKey)
}

func TestAReloadedDeviceClaimAppliesToAKeySet(t *testing.T) {
	keys, token := "keys: ["+newIssuer(t, "1h", jwk("a", "")).key+"]", mint("RS256", "a", jwt.MapClaims{"did": "phone"})
	before := verifier(t, nil, keys)
	expect(t, before, token, nil)
	if claims := expect(t, verifier(t, before, "device_claim: did, "+keys), token, nil); claims.Device != "phone" {
		t.Errorf("the token is bound to %q, want phone", claims.Device)
	}
}

func TestFailingIssuerLeavesTheLastKeys(t *testing.T) {
	i := newIssuer(t, "1h", jwk("a", ""))
	section := "keys: [" + i.key + "]"
	v := verifier(t, nil, section)
	i.body.Store("<h1>Down for maintenance</h1>")
	expect(t, v, mint("RS256", "b", nil), errNoKey)
	v = verifier(t, v, section)
	if _, err := New(must(load(t, "leeway: 1s, "+section)), v, slog.New(slog.DiscardHandler)); err == nil {
		t.Error("a key set that was never fetched was taken")
	}
	expect(t, v, mint("RS256", "a", nil), nil)
}

func TestConfigMistakes(t *testing.T) {
	for key, want := range map[string]string{
		"{alg: none}":                                      "use one of",
		"{alg: HS256, secret: short}":                      "at least 32",
		`{alg: HS256, secret: "${file:RS256}"}`:            "a PEM key, not a secret",
		"{alg: HS256, public_key_file: RS256}":             "HS256 takes a secret",
		"{alg: RS256, public_key_file: small}":             "1024 bits",
		"{alg: ES256, public_key_file: P-384}":             "not P-256",
		"{alg: EdDSA, public_key_file: RS256}":             "not a PEM public key for EdDSA",
		`{jwks_url: "https://login.invalid"}`:              "set issuer and audience",
		`{jwks_url: "http://login.invalid"}`:               "loopback only",
		"{kid: a}, {kid: a}":                               "used twice",
		"{alg: RS256, public_key_file: RS256}":             "several merchants",
		"{alg: RS256, merchants: [shop, somebody-else-1]}": "no merchant",
	} {
		if _, err := load(t, "keys: ["+key+"]", "shop", "mall"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", key, err, want)
		}
	}
}
