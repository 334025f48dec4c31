package alipay

import (
	"cmp"
	"crypto/md5"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"strings"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/outbound"
	"tollgate/internal/rsakey"
)

// Config is a channel's alipay section. It names Alipay's public key, or else all three certificates.
type Config struct {
	URL            string `yaml:"url"`                                             // Alipay's gateway.
	AppID          string `yaml:"app_id"`                                          // The application's APPID. Required.
	SellerID       string `yaml:"seller_id"`                                       // If given, a callback that names another seller is refused.
	Product        string `yaml:"product" jsonschema:"enum=qr,enum=page,enum=wap"` // How the payer pays: by a QR code, or after a redirect.
	PrivateKeyFile string `yaml:"private_key_file"`                                // The application's RSA key, as PEM or bare base64. Required.
	PublicKeyFile  string `yaml:"alipay_public_key_file"`                          // Alipay's key, not the application's. Give this or the three certificates.
	AppCertFile    string `yaml:"app_cert_file"`                                   // The application's certificate.
	AlipayCertFile string `yaml:"alipay_cert_file"`                                // Alipay's certificate.
	RootCertFile   string `yaml:"root_cert_file"`                                  // Alipay's root bundle.

	conf.Trust `yaml:",inline"`

	ours                    *rsa.PrivateKey
	theirs                  *rsa.PublicKey
	appSN, alipaySN, rootSN string // In certificate mode.
}

// A product is one way of showing a charge to its payer.
type product struct{ method, code string }

const qr = "qr"

var products = map[string]product{
	qr:     {"alipay.trade.precreate", "FACE_TO_FACE_PAYMENT"},
	"page": {"alipay.trade.page.pay", "FAST_INSTANT_TRADE_PAY"},
	"wap":  {"alipay.trade.wap.pay", "QUICK_WAP_WAY"},
}

// Check fills in defaults, its channel's too, validates the section and reads its keys.
func (c *Config) Check(at conf.Place, channel *channels.Config) {
	channel.InChina(at)
	c.URL, c.Product = cmp.Or(c.URL, "https://openapi.alipay.com/gateway.do"), cmp.Or(c.Product, qr)
	outbound.CheckURL(at.At("url"), c.URL)
	at.At("url").Require(!strings.Contains(c.URL, "?"), "write the gateway's address without a query")
	at.At("app_id").Require(conf.IsName(c.AppID), "write the application's APPID")
	at.At("product").Require(products[c.Product] != product{}, "use one of qr, page and wap")
	c.Trust.Check(at)
	c.ours = rsakey.Private(at.At("private_key_file"), c.PrivateKeyFile)

	switch certified := c.AppCertFile+c.AlipayCertFile+c.RootCertFile != ""; {
	case certified == (c.PublicKeyFile != ""):
		at.Errorf("name either alipay_public_key_file, or app_cert_file, alipay_cert_file and root_cert_file")
	case certified:
		c.readCertificates(at)
	default:
		c.theirs = rsakey.Public(at.At("alipay_public_key_file"), c.PublicKeyFile)
	}
	if c.ours != nil && c.theirs != nil {
		at.Require(!c.ours.PublicKey.Equal(c.theirs), "the application's own public key is named where Alipay's belongs; download Alipay's from its console")
	}
}

func (c *Config) readCertificates(at conf.Place) {
	if app := rsakey.Leaf(at.At("app_cert_file"), c.AppCertFile); app != nil {
		c.appSN = sn(app.Certificate)
		at.At("app_cert_file").Require(c.ours == nil || c.ours.PublicKey.Equal(app.Key), "this certificate is not for the key in private_key_file")
	}
	if alipay := rsakey.Leaf(at.At("alipay_cert_file"), c.AlipayCertFile); alipay != nil {
		c.alipaySN, c.theirs = sn(alipay.Certificate), alipay.Key
	}
	if c.RootCertFile != "" {
		c.rootSN = rootSN(at.At("root_cert_file").ReadFile(c.RootCertFile))
	}
	at.At("root_cert_file").Require(c.rootSN != "", "name Alipay's root bundle, alipayRootCert.crt")
}

// sn is Alipay's name for a certificate.
func sn(certificate *x509.Certificate) string {
	sum := md5.Sum([]byte(certificate.Issuer.String() + certificate.SerialNumber.String()))
	return hex.EncodeToString(sum[:])
}

// rootSN names a bundle by its RSA-signed certificates. The others include an SM2 one, which Go cannot parse.
func rootSN(bundle []byte) string {
	var names []string
	for _, block := range rsakey.Blocks(bundle) {
		if root, err := x509.ParseCertificate(block); err == nil && strings.HasSuffix(root.SignatureAlgorithm.String(), "-RSA") {
			names = append(names, sn(root))
		}
	}
	return strings.Join(names, "_")
}
