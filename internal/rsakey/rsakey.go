// Package rsakey reads the RSA keys and certificates that Alipay and WeChat Pay issue, and signs as both do:
// PKCS #1 v1.5 over SHA-256, in base64.
package rsakey

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"

	"tollgate/internal/conf"
)

const minBits = 2048

// Sign signs a message with a key that Private has read.
func Sign(key *rsa.PrivateKey, message string) string {
	digest := sha256.Sum256([]byte(message))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	if err != nil {
		panic("BUG: a checked key cannot sign: " + err.Error())
	}
	return base64.StdEncoding.EncodeToString(signature)
}

// Verify reports whether a signature is the key's, over this message.
func Verify(key *rsa.PublicKey, message, signature string) bool {
	digest := sha256.Sum256([]byte(message))
	claimed, err := base64.StdEncoding.DecodeString(signature)
	return err == nil && rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], claimed) == nil
}

// Private reads a private key, in PKCS #8 or PKCS #1. Like the other readers, it returns nil after reporting a mistake.
func Private(at conf.Place, path string) *rsa.PrivateKey {
	return read(at, path, "unencrypted RSA private key of at least 2048 bits", func(blocks [][]byte) *rsa.PrivateKey {
		parsed, err := x509.ParsePKCS8PrivateKey(blocks[0])
		if err != nil {
			parsed, _ = x509.ParsePKCS1PrivateKey(blocks[0])
		}
		if key, _ := parsed.(*rsa.PrivateKey); key != nil && strong(&key.PublicKey) != nil {
			return key
		}
		return nil
	})
}

// Public reads a public key.
func Public(at conf.Place, path string) *rsa.PublicKey {
	return read(at, path, "RSA public key of at least 2048 bits", func(blocks [][]byte) *rsa.PublicKey {
		parsed, _ := x509.ParsePKIXPublicKey(blocks[0])
		return strong(parsed)
	})
}

// A Certificate is one that holds an RSA key.
type Certificate struct {
	*x509.Certificate
	Key *rsa.PublicKey
}

// Leaf reads the first certificate of a file. Any others are its issuers.
func Leaf(at conf.Place, path string) *Certificate {
	return read(at, path, "certificate for an RSA key of at least 2048 bits", func(blocks [][]byte) *Certificate {
		return ParseCertificate(blocks[0])
	})
}

// ParseCertificate returns nil for what is not a certificate with a sound RSA key.
func ParseCertificate(der []byte) *Certificate {
	certificate, err := x509.ParseCertificate(der)
	if err != nil || strong(certificate.PublicKey) == nil {
		return nil
	}
	return &Certificate{certificate, strong(certificate.PublicKey)}
}

func strong(parsed any) *rsa.PublicKey {
	if key, isRSA := parsed.(*rsa.PublicKey); isRSA && key.N.BitLen() >= minBits {
		return key
	}
	return nil
}

func read[T any](at conf.Place, path, what string, parse func(blocks [][]byte) *T) *T {
	if path == "" {
		at.Errorf("name the file that holds the %s", what)
		return nil
	}
	content := at.ReadFile(path)
	if content == nil {
		return nil
	}
	parsed := parse(Blocks(content))
	at.Require(parsed != nil, "%s holds no %s", path, what)
	return parsed
}

// Blocks decodes a file, and gives at least one block. The file is PEM, or the bare base64 that Alipay's console gives.
func Blocks(content []byte) (blocks [][]byte) {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	if blocks == nil {
		bare, _ := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(content))
		return [][]byte{bare}
	}
	return blocks
}
