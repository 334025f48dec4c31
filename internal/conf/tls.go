package conf

import (
	"crypto/tls"
	"crypto/x509"
	"net"
)

// A KeyPair is a server's certificate chain and private key, in PEM files.
type KeyPair struct {
	CertFile string `yaml:"cert_file"` // The certificate chain, in PEM.
	KeyFile  string `yaml:"key_file"`  // Its private key, in PEM.

	Certificate *tls.Certificate `yaml:"-"` // Set by Check; nil if no files are named.
}

// Check loads the pair, if one is named.
func (k *KeyPair) Check(at Place) {
	if k.CertFile == "" || k.KeyFile == "" {
		at.Require(k.CertFile == k.KeyFile, "name both cert_file and key_file")
		return
	}
	chain, key := at.At("cert_file").ReadFile(k.CertFile), at.At("key_file").ReadFile(k.KeyFile)
	if chain == nil || key == nil {
		return
	}
	certificate, err := tls.X509KeyPair(chain, key)
	at.Require(err == nil, "%v", err)
	k.Certificate = &certificate
}

// ServeTLS wraps a listener. It asks for the certificate at each handshake, so that a renewed one is served.
func ServeTLS(listener net.Listener, current func() *tls.Certificate) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(), nil },
	})
}

// Trust names the authorities whose certificates a client accepts. By default they are the system's.
type Trust struct {
	CAFile string `yaml:"ca_file"` // The authorities to trust, in PEM. By default the system's.

	Roots *x509.CertPool `yaml:"-"` // Set by Check.
}

// Check loads the authorities, if a file is named.
func (t *Trust) Check(at Place) {
	if t.CAFile == "" {
		return
	}
	at = at.At("ca_file")
	if pem := at.ReadFile(t.CAFile); pem != nil {
		t.Roots = x509.NewCertPool()
		at.Require(t.Roots.AppendCertsFromPEM(pem), "%s holds no PEM certificate", t.CAFile)
	}
}

// ClientTLS returns the settings for connecting to host.
func (t *Trust) ClientTLS(host string) *tls.Config {
	return &tls.Config{ServerName: host, RootCAs: t.Roots, MinVersion: tls.VersionTLS12}
}
