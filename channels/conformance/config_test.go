package conformance

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestConfigMistakesAreNamed(t *testing.T) {
	swap := func(section, old, with string) string { return strings.Replace(section, old, with, 1) }
	alipay, certified, wechat := alipaySection+alipayKey+"}", alipaySection+alipayCerts+"}", wechatSection+wechatKey+"}"
	for text, want := range map[string]string{
		"currencies: [IQD]\n" + stripeSection:                              "Stripe does not take IQD",
		"currencies: [HUF]\nunits: {HUF: {decimals: 0}}\n" + stripeSection: "counts HUF as {decimals: 2, step: 1}",
		"currencies: [KWD]\nunits: {KWD: {decimals: 3}}\n" + stripeSection: "counts KWD as {decimals: 3, step: 10}",
		"currencies: [CNY, USD]\n" + alipay:                                "remove USD",
		"currencies: [USD]\n" + wechat:                                     "remove USD",
		"units: {CNY: {decimals: 0}}\n" + wechat:                           "counts in fen",
		swap(stripeSection, "$secret", "pk_$secret"):                       "publishable",
		swap(stripeSection, "$url", "http://stripe.example"):               "https://",
		swap(stripeSection, ", webhook_secret: $secret", ""):               "webhook_secret: a secret is required",
		alipaySection + "}":                                                "name either",
		alipaySection + alipayKey + ", " + alipayCerts + "}":               "name either",
		alipaySection + alipayKey + ", product: app}":                      "qr, page and wap",
		swap(alipay, "merchant.key", "platform.key"):                       "own public key",
		swap(alipay, "merchant.key", "merchant.crt"):                       "holds no unencrypted RSA private key",
		swap(alipay, "platform.pub", "absent.pub"):                         "absent.pub",
		swap(certified, "merchant.crt", "root.crt"):                        "not for the key",
		swap(certified, "root.crt", "platform.pub"):                        "root bundle",
		swap(certified, "alipay_cert_file: $keys/platform.crt, ", ""):      "alipay_cert_file: name the file",
		swap(wechat, "merchant.crt", "platform.crt"):                       "not for the key",
		swap(wechat, "$short", "$secret"):                                  "has 32 characters",
		swap(wechat, ", public_key_id: PUB_KEY_ID_01", ""):                 "PUB_KEY_ID_",
		swap(wechat, "public_key_file: $keys/platform.pub, ", ""):          "public_key_file: name the file",
	} {
		if _, _, err := load(t, text, time.Now); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:32]) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}

func TestZoneIsTheProtocolsUnlessGiven(t *testing.T) {
	for text, want := range map[string]string{
		stripeSection: "UTC", alipaySection + alipayKey + "}": "Asia/Shanghai", wechatSection + "}": "Asia/Shanghai",
		"time_zone: UTC\n" + wechatSection + "}": "UTC",
	} {
		if _, config, err := load(t, text, time.Now); err != nil || config.Zone.String() != want {
			t.Errorf("%s\ngot %v, %v; want %s", text, config.Zone, err, want)
		}
	}
}

func TestStripesUnits(t *testing.T) {
	_, config, err := load(t, "currencies: [USD, JPY, KWD, ISK, UGX, MGA, HUF, EUR]\nunits: {EUR: {decimals: 2, step: 5}}\n"+stripeSection, time.Now)
	must(t, err)
	for _, tt := range []struct {
		currency     string
		ours, theirs int64 // 0 if it cannot be sent.
	}{
		{"USD", 1999, 1999}, {"JPY", 500, 500}, {"KWD", 5120, 5120}, {"KWD", 5124, 0}, {"ISK", 5, 500}, {"UGX", 5, 500},
		{"MGA", 500, 5}, {"MGA", 520, 0}, {"HUF", 1045, 1045}, {"EUR", 1999, 0},
	} {
		if got, exact := config.Units.ToChannel(tt.ours, tt.currency); exact != (tt.theirs != 0) || exact && got != tt.theirs {
			t.Errorf("%d %s: got %d, %t; want %d", tt.ours, tt.currency, got, exact, tt.theirs)
		}
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	each(t, func(r *rig) {
		text, err := os.ReadFile(filepath.Join(keys, "merchant.key"))
		must(r.t, err)
		block, _ := pem.Decode(text)
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		must(r.t, err)
		for _, saved := range []string{
			"\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"),
			base64.StdEncoding.EncodeToString(block.Bytes) + "\r\n",
			base64.StdEncoding.EncodeToString(x509.MarshalPKCS1PrivateKey(key.(*rsa.PrivateKey))),
		} {
			path := filepath.Join(r.t.TempDir(), "key")
			must(r.t, os.WriteFile(path, []byte(saved), 0o600))
			adapter, _ := r.another("$keys/merchant.key", path)
			r.step(adapter.Pay, r.charge(""), pending)
		}
	}, "alipay key")
}
