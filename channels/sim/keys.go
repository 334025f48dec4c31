package sim

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"time"
)

var errNoKeys = errors.New("the simulator has no keys; name their folder in simulator.keys")

// keys is the channel's side of what WriteKeys writes. The merchant's private key is not among them.
type keys struct {
	private                  *rsa.PrivateKey
	merchant, platform, root *x509.Certificate
}

// WriteKeys fills a folder with the PEM files that Alipay and WeChat Pay need, unless they are there:
// merchant.key, merchant.crt, platform.key, platform.crt, platform.pub and root.crt.
// It never replaces a private key. The root's is not kept, so if any file is absent all certificates are made anew.
func WriteKeys(dir string) error {
	absent := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return errors.Is(err, fs.ErrNotExist)
	}
	if !slices.ContainsFunc([]string{"merchant.key", "merchant.crt", "platform.key", "platform.crt", "platform.pub", "root.crt"}, absent) {
		return nil
	}
	rootKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err = errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	// write takes what a marshalling function returns.
	write := func(name, kind string) func([]byte, error) error {
		return func(der []byte, err error) error {
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
		}
	}
	root := certificateFor("root")
	root.IsCA, root.KeyUsage = true, x509.KeyUsageCertSign
	for _, party := range []string{"merchant", "platform"} {
		key, err := readPrivateKey(dir, party+".key")
		if errors.Is(err, fs.ErrNotExist) {
			if key, err = rsa.GenerateKey(rand.Reader, 2048); err == nil {
				err = write(party+".key", "PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key))
			}
		}
		if err == nil {
			err = write(party+".crt", "CERTIFICATE")(x509.CreateCertificate(rand.Reader, certificateFor(party), root, key.Public(), rootKey))
		}
		if err == nil && party == "platform" {
			err = write("platform.pub", "PUBLIC KEY")(x509.MarshalPKIXPublicKey(key.Public()))
		}
		if err != nil {
			return err
		}
	}
	return write("root.crt", "CERTIFICATE")(x509.CreateCertificate(rand.Reader, root, root, rootKey.Public(), rootKey))
}

// certificateFor is valid for a century, to suit any injected clock. Its serial has 40 hex digits, like WeChat Pay's.
func certificateFor(party string) *x509.Certificate {
	serial := make([]byte, 20)
	rand.Read(serial)
	serial[0] = serial[0]&0x3f | 0x40
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	return &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(serial), NotBefore: start, NotAfter: start.AddDate(100, 0, 0),
		Subject:  pkix.Name{Country: []string{"CN"}, Organization: []string{"Tollgate simulator"}, CommonName: "Simulated " + party},
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
}

func readPEM[T any](dir, name string, parse func([]byte) (T, error)) (parsed T, err error) {
	path := filepath.Join(dir, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return parsed, err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return parsed, fmt.Errorf("%s is not a PEM file", path)
	}
	if parsed, err = parse(block.Bytes); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return parsed, err
}

func readPrivateKey(dir, name string) (*rsa.PrivateKey, error) {
	parsed, err := readPEM(dir, name, x509.ParsePKCS8PrivateKey)
	key, isRSA := parsed.(*rsa.PrivateKey)
	if err == nil && (!isRSA || key.N.BitLen() < 2048) {
		err = fmt.Errorf("%s is not an RSA key of 2048 bits or more", filepath.Join(dir, name))
	}
	return key, err
}

func readKeys(dir string) (*keys, error) {
	var k keys
	var errs [4]error
	k.private, errs[0] = readPrivateKey(dir, "platform.key")
	k.merchant, errs[1] = readPEM(dir, "merchant.crt", x509.ParseCertificate)
	k.platform, errs[2] = readPEM(dir, "platform.crt", x509.ParseCertificate)
	k.root, errs[3] = readPEM(dir, "root.crt", x509.ParseCertificate)
	return &k, errors.Join(errs[:]...)
}

// sign returns the channel's signature: RSA PKCS #1 v1.5 over SHA-256, in base64.
func (k *keys) sign(message string) string {
	sum := sha256.Sum256([]byte(message))
	signature, _ := rsa.SignPKCS1v15(nil, k.private, crypto.SHA256, sum[:]) // The key's size has been checked.
	return base64.StdEncoding.EncodeToString(signature)
}

func (k *keys) signedByMerchant(message, signature string) bool {
	raw, err := base64.StdEncoding.DecodeString(signature)
	return err == nil && k.merchant.CheckSignature(x509.SHA256WithRSA, []byte(message), raw) == nil
}
