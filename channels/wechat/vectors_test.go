package wechat

import (
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/rsakey"
)

// The vector is from the tests of WeChat Pay's own SDK for Go.
func TestPublishedCallback(t *testing.T) {
	text, err := os.ReadFile("../../../shared/vectors/wechatpay_notify.json")
	if err != nil {
		t.Skip("the published vectors are not here")
	}
	var vector struct {
		Certificate string            `json:"certificate"`
		Headers     map[string]string `json:"headers"`
		Body        string            `json:"body"`
		Key         string            `json:"api_v3_key"`
		Plaintext   string            `json:"plaintext"`
	}
	if err := json.Unmarshal(text, &vector); err != nil {
		t.Fatal(err)
	}
	header := http.Header{}
	for name, value := range vector.Headers {
		header.Set(name, value)
	}
	seconds, _ := strconv.ParseInt(header.Get("Wechatpay-Timestamp"), 10, 64)
	then := clock.At(time.Unix(seconds, 0))
	a := New(&Config{APIv3Key: conf.Secret(vector.Key)}, then.Std)
	a.keys.current.Store(&certificates{bySerial: map[string]*rsakey.Certificate{
		header.Get(headerSerial): rsakey.ParseCertificate(rsakey.Blocks([]byte(vector.Certificate))[0]),
	}})

	seen, _, err := a.Callback(header, []byte(vector.Body), then)
	if want := "PAYSCORE.USER_OPEN_SERVICE " + vector.Plaintext; err != nil || seen.Outcome != channels.Unrelated || string(seen.Received) != want {
		t.Errorf("got %s, %s, %v; want an unrelated %s", seen.Outcome, seen.Received, err, want)
	}
	if _, _, err := a.Callback(header, []byte(vector.Body+" "), then); err == nil {
		t.Error("a changed body passed")
	}
}
