package token

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/router"
)

// No change to a token passes, and no refusal quotes it.
func FuzzForgedToken(f *testing.F) {
	v, genuine := verifier(f, nil, "keys: ["+hmacKey+"]"), string(mint("HS256", "", nil))
	f.Add(genuine)
	f.Add(genuine + "=")
	f.Add("eyJhbGciOiJub25lIn0." + strings.Split(genuine, ".")[1] + ".")
	f.Fuzz(func(t *testing.T, text string) {
		isGenuine := strings.NewReplacer("\r", "", "\n", "").Replace(text) == genuine // Base64 skips these, and no header holds one.
		if _, err := v.Verify([]byte(text), now); err == nil && !isGenuine || err != nil && (text == genuine || strings.Contains(err.Error(), "eyJ")) {
			t.Errorf("got %v", err)
		}
	})
}

// A signed token passes only as the user that it names and while it is valid. The cache never changes an answer.
func FuzzSignedToken(f *testing.F) {
	v := verifier(f, nil, "issuer: login, keys: ["+hmacKey+"]")
	const (
		header = `{"alg":"HS256","kid":"a"}`
		alice  = `{"sub":"alice","exp":1800000060,"nbf":1800000000,"iss":"login","aud":["pay"],"scope":"a b","device_id":"d","auth_time":1,"acr":"2"}`
	)
	f.Add(header, alice, uint8(60))
	f.Add(header, `{"sub":12345678901234567890,"exp":1800000001.5,"iss":"login","aud":"pay"}`, uint8(1))
	f.Add(`{"alg":"HS256","crit":[]}`, `{"sub":"\ud800","exp":1e10,"iss":"login","aud":"pay"}`, uint8(0))
	f.Fuzz(func(t *testing.T, head, payload string, seconds uint8) {
		encode := base64.RawURLEncoding.EncodeToString
		text := encode([]byte(head)) + "." + encode([]byte(payload))
		text += "." + encode(must(jwt.SigningMethodHS256.Sign(text, []byte(secret))))
		var said map[string]any
		decoder := json.NewDecoder(strings.NewReader(payload))
		decoder.UseNumber()
		_ = decoder.Decode(&said)
		number := func(name string) float64 {
			n, _ := said[name].(json.Number)
			value, _ := n.Float64()
			return value
		}
		for _, at := range []time.Time{now, now.Add(time.Duration(seconds) * time.Second)} {
			claims, err := v.Verify([]byte(text), at)
			if _, uncached := v.verify(text, at); (err == nil) != (uncached == nil) || err != nil && head+payload == header+alice && at.Equal(now) {
				t.Fatalf("got %v, and %v without the cache", err, uncached)
			}
			if second := float64(at.Unix()); err == nil && (string(claims.User) != fmt.Sprint(said["sub"]) || !router.ValidUser(claims.User) ||
				said["iss"] != "login" || !strings.Contains(fmt.Sprint(said["aud"]), "pay") ||
				number("exp") <= second || number("nbf") >= second+1 || (said["device_id"] != nil) != (claims.Device != "")) {
				t.Fatalf("it passed at %d as %q", at.Unix(), claims.User)
			}
		}
	})
}
