package sign

import (
	"strings"
	"testing"
)

// Each signature is from: printf TEXT | openssl dgst -sha256 -hmac secret
func TestSignaturesAgreeWithOpenSSL(t *testing.T) {
	key := NewKey("secret")
	for joined, want := range map[string]string{
		"POST\n/v1/payments?a=%2F\n1800000000000\n0123456789abcdef\nalice\nk1\n{\"amount\":100}": "76a3cbcba61075baad291bad58792ca2a402aa18a674fc14f9ba32e539925127",
		"GET\n/\n\n\n\n\n": "f51af5ea8255dd5b90cfc3ed13bad9affa793a59af03b97696578d4967ba2249",
	} {
		var text Text
		fields := []*[]byte{&text.Method, &text.Target, &text.Timestamp, &text.Nonce, &text.User, &text.IdempotencyKey, &text.Body}
		for i, field := range strings.Split(joined, "\n") {
			*fields[i] = []byte(field)
		}
		if got := string(key.AppendSignature(nil, &text)); got != want {
			t.Errorf("%q: got %s, want %s", joined, got, want)
		}
		for signature, valid := range map[string]bool{
			want: true, strings.ToUpper(want): true,
			"": false, want[:62]: false, want + "00": false, want[:62] + "zz": false, want[1:] + want[:1]: false,
		} {
			if key.Verify(&text, []byte(signature)) != valid {
				t.Errorf("%q: valid should be %v", signature, valid)
			}
		}
	}
}
