package alipay

import (
	"os"
	"testing"

	"github.com/go-json-experiment/json"

	"tollgate/internal/rsakey"
)

// The vectors are from the tests of Alipay's own SDK for Node.js.
func TestPublishedCertificateNames(t *testing.T) {
	text, err := os.ReadFile("../../../shared/vectors/alipay_cert_sn.json")
	if err != nil {
		t.Skip("the published vectors are not here")
	}
	var vectors []struct {
		PEM string `json:"pem"`
		SN  string `json:"sn"`
	}
	if err := json.Unmarshal(text, &vectors); err != nil || len(vectors) != 2 {
		t.Fatalf("got %d vectors, %v", len(vectors), err)
	}
	leaf, root := vectors[0], vectors[1]
	if got := sn(rsakey.ParseCertificate(rsakey.Blocks([]byte(leaf.PEM))[0]).Certificate); got != leaf.SN {
		t.Errorf("the certificate is %s, want %s", got, leaf.SN)
	}
	if got := rootSN([]byte(root.PEM)); got != root.SN {
		t.Errorf("the root bundle is %s, want %s", got, root.SN)
	}
}
