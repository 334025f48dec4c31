package wechat

import (
	"cmp"
	"crypto/rsa"
	"fmt"
	"strings"

	"tollgate/channels"
	"tollgate/internal/conf"
	"tollgate/internal/outbound"
	"tollgate/internal/rsakey"
)

// Config is a channel's wechat section. Without a public key, it uses platform certificates, which it downloads.
type Config struct {
	URL            string      `yaml:"url"`                                      // WeChat Pay's API.
	MerchantID     string      `yaml:"mch_id"`                                   // The merchant's number. Required.
	AppID          string      `yaml:"app_id"`                                   // The AppID that is bound to the merchant. Required.
	Product        string      `yaml:"product" jsonschema:"enum=native,enum=h5"` // How the payer pays: by a QR code, or after a redirect.
	PrivateKeyFile string      `yaml:"private_key_file"`                         // The merchant's RSA key. Required.
	CertFile       string      `yaml:"cert_file"`                                // The merchant's certificate. Required.
	APIv3Key       conf.Secret `yaml:"api_v3_key"`                               // It has 32 characters. Required.
	PublicKeyFile  string      `yaml:"public_key_file"`                          // WeChat Pay's key. Without it, platform certificates are downloaded.
	PublicKeyID    string      `yaml:"public_key_id"`                            // That key's `PUB_KEY_ID_…`.

	conf.Trust `yaml:",inline"`

	ours   *rsa.PrivateKey
	serial string
	theirs *rsa.PublicKey
}

const (
	native          = "native"
	h5              = "h5"
	publicKeyPrefix = "PUB_KEY_ID_"
	apiKeyLength    = 32
)

// Check fills in defaults, its channel's too, validates the section and reads its keys.
func (c *Config) Check(at conf.Place, channel *channels.Config) {
	channel.InChina(at)
	c.URL, c.Product = strings.TrimSuffix(cmp.Or(c.URL, "https://api.mch.weixin.qq.com"), "/"), cmp.Or(c.Product, native)
	outbound.CheckURL(at.At("url"), c.URL)
	at.At("mch_id").Require(conf.IsName(c.MerchantID), "write the merchant's number")
	at.At("app_id").Require(conf.IsName(c.AppID), "write the AppID that is bound to the merchant")
	at.At("product").Require(c.Product == native || c.Product == h5, "use native or h5")
	c.Trust.Check(at)
	if len(c.APIv3Key) == apiKeyLength {
		c.APIv3Key.Check(at.At("api_v3_key"))
	} else {
		at.At("api_v3_key").Errorf("write the APIv3 key, which has %d characters; this has %d", apiKeyLength, len(c.APIv3Key))
	}

	c.ours = rsakey.Private(at.At("private_key_file"), c.PrivateKeyFile)
	if certificate := rsakey.Leaf(at.At("cert_file"), c.CertFile); certificate != nil {
		c.serial = fmt.Sprintf("%X", certificate.SerialNumber.Bytes())
		at.At("cert_file").Require(c.ours == nil || c.ours.PublicKey.Equal(certificate.Key), "this certificate is not for the key in private_key_file")
	}
	if c.PublicKeyFile+c.PublicKeyID != "" {
		c.theirs = rsakey.Public(at.At("public_key_file"), c.PublicKeyFile)
		at.At("public_key_id").Require(conf.IsName(c.PublicKeyID) && strings.HasPrefix(c.PublicKeyID, publicKeyPrefix), "write the public key's id, which starts with %s", publicKeyPrefix)
	}
}
