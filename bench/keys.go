package bench

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"tollgate/internal/throwaway"
)

// keys is a scenario's throwaway secrets, and the files that hold them.
type keys struct {
	tokenKey    string // The HS256 secret, or the path of the RS256 public key.
	tokens      string // The path of a file with each user's token.
	firstUser   User
	linkSecret  string
	certificate string
	roots       *x509.CertPool
}

func makeKeys(dir string, s scenario) (k keys, err error) {
	k = keys{
		tokenKey: rand.Text() + rand.Text(), linkSecret: rand.Text() + rand.Text(),
		tokens: filepath.Join(dir, "tokens.txt"), certificate: filepath.Join(dir, "tls.pem"),
	}
	if k.roots, err = throwaway.Certificate(k.certificate); err != nil {
		return k, err
	}
	var signingKey any = []byte(k.tokenKey)
	if s.alg == "RS256" {
		k.tokenKey = filepath.Join(dir, "jwt.pub")
		if signingKey, err = writeRSAKey(k.tokenKey); err != nil {
			return k, err
		}
	}
	users, err := NumberedUsers(s.users, func(user string) (string, error) {
		claims := jwt.MapClaims{"sub": user, "scope": "payments:write payments:read", "exp": time.Now().Add(time.Hour).Unix()}
		return jwt.NewWithClaims(jwt.GetSigningMethod(s.alg), claims).SignedString(signingKey)
	})
	if err != nil {
		return k, err
	}
	var lines []byte
	for _, user := range users {
		lines = append(append(lines, user.Token...), '\n')
	}
	k.firstUser = users[0]
	return k, os.WriteFile(k.tokens, lines, 0o600)
}

func writeRSAKey(publicPath string) (*rsa.PrivateKey, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	return key, os.WriteFile(publicPath, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600)
}
