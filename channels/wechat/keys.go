package wechat

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/channels"
	"tollgate/internal/rsakey"
)

const (
	headerSerial = "Wechatpay-Serial"
	refreshEvery = 12 * time.Hour // So that a withdrawn certificate is dropped.
	// Anyone can post a callback under a serial that we lack, so downloads are spaced.
	downloadPause = 5 * time.Second
)

// A keyring holds the platform certificates.
type keyring struct {
	current atomic.Pointer[certificates]

	turn    chan struct{} // Held for a download, and guards the rest.
	tried   time.Time
	failure error
}

type certificates struct {
	bySerial map[string]*rsakey.Certificate
	at       time.Time
}

func (c *certificates) key(serial string, now time.Time) *rsa.PublicKey {
	if c == nil || c.bySerial[serial] == nil || now.After(c.bySerial[serial].NotAfter) {
		return nil
	}
	return c.bySerial[serial].Key
}

// prepare gets certificates before a call whose answer could not be verified without them.
func (a *Adapter) prepare(ctx context.Context) error {
	held := a.keys.current.Load()
	if a.config.theirs != nil || held != nil && a.now().Sub(held.at) < refreshEvery {
		return nil
	}
	if err := a.refresh(ctx); held == nil {
		return err
	}
	return nil // The old ones serve while downloads fail.
}

// verify checks the signature of an answer or a callback. A serial that is new to us may mean a rotation.
func (a *Adapter) verify(ctx context.Context, header http.Header, body []byte, now time.Time) error {
	if err := channels.CheckFresh(header.Get("Wechatpay-Timestamp"), now); err != nil {
		return err
	}
	if serial := header.Get(headerSerial); !strings.HasPrefix(serial, publicKeyPrefix) && a.keys.current.Load().key(serial, now) == nil {
		if err := a.refresh(ctx); err != nil {
			return errors.New("the platform certificate of that serial could not be downloaded")
		}
	}
	return a.checkSignature(a.keys.current.Load(), header, body, now)
}

func (a *Adapter) checkSignature(held *certificates, header http.Header, body []byte, now time.Time) error {
	key := held.key(header.Get(headerSerial), now)
	if header.Get(headerSerial) == a.config.PublicKeyID {
		key = a.config.theirs
	}
	if key == nil {
		return errors.New(headerSerial + " names no key of WeChat Pay's that we know")
	}
	if !rsakey.Verify(key, lines(header.Get("Wechatpay-Timestamp"), header.Get("Wechatpay-Nonce"), string(body)), header.Get("Wechatpay-Signature")) {
		return errors.New("the signature in Wechatpay-Signature is missing or wrong")
	}
	return nil
}

func lines(each ...string) string { return strings.Join(each, "\n") + "\n" }

// refresh downloads the certificates, unless that has just been tried.
func (a *Adapter) refresh(ctx context.Context) error {
	select {
	case a.keys.turn <- struct{}{}:
		defer func() { <-a.keys.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if a.now().Sub(a.keys.tried).Abs() >= downloadPause {
		if a.keys.failure = a.download(ctx); a.keys.failure != nil {
			a.keys.failure = fmt.Errorf("download the platform certificates: %w", a.keys.failure)
		}
		a.keys.tried = a.now()
	}
	return a.keys.failure
}

// download trusts the certificates because they are sealed under the APIv3 key, which only WeChat Pay shares.
func (a *Adapter) download(ctx context.Context) error {
	answer, err := a.send(ctx, http.MethodGet, "/v3/certificates", nil)
	if err != nil {
		return err
	}
	var list struct {
		Code string `json:"code"`
		Data []struct {
			Serial      string `json:"serial_no"`
			Certificate sealed `json:"encrypt_certificate"`
		} `json:"data"`
	}
	if json.Unmarshal(answer.Body, &list) != nil || answer.Status != http.StatusOK {
		return fmt.Errorf("the answer was %d %.64s", answer.Status, list.Code)
	}
	fresh := &certificates{map[string]*rsakey.Certificate{}, a.now()}
	for _, item := range list.Data {
		text, err := a.open(item.Certificate)
		if err != nil {
			return err
		}
		fresh.bySerial[item.Serial] = rsakey.ParseCertificate(rsakey.Blocks(text)[0])
	}
	if err := a.checkSignature(fresh, answer.Header, answer.Body, fresh.at); err != nil {
		return err
	}
	a.keys.current.Store(fresh)
	return nil
}

// A sealed is something encrypted under the APIv3 key.
type sealed struct {
	Ciphertext     []byte `json:"ciphertext"`
	Nonce          string `json:"nonce"`
	AssociatedData string `json:"associated_data"`
}

func (a *Adapter) open(s sealed) ([]byte, error) {
	block, err := aes.NewCipher([]byte(a.config.APIv3Key))
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCMWithNonceSize(block, len(s.Nonce))
	if err != nil {
		return nil, err
	}
	text, err := gcm.Open(nil, []byte(s.Nonce), s.Ciphertext, []byte(s.AssociatedData))
	if err != nil {
		return nil, errors.New("api_v3_key does not decrypt what WeChat Pay sent")
	}
	return text, nil
}
