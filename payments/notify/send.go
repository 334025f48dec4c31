package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/internal/outbound"
	"tollgate/payments/store"
)

// send makes one attempt. Its result names no URL, which may hold a token.
func (w *worker) send(record *store.Record) (result string, delivered bool) {
	if record == nil {
		return "the event is missing", false
	}
	body, err := json.Marshal(NewEvent(record))
	if err != nil {
		return "the event is damaged", false
	}
	ctx, cancel := context.WithTimeout(context.Background(), w.config.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w.config.URL), bytes.NewReader(body))
	if err != nil {
		return "the URL is not valid", false
	}
	stamp := strconv.FormatInt(w.now().Unix(), 10)
	var signatures []string
	for _, key := range w.config.keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(record.ID + "." + stamp + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {record.ID},
		"Webhook-Timestamp": {stamp}, "Webhook-Signature": {strings.Join(signatures, " ")},
	}

	switch answer, err := w.client.Send(request); {
	case answer.Status != 0:
		return strconv.Itoa(answer.Status), answer.Status/100 == 2
	case errors.Is(err, outbound.ErrNotSent):
		return "cannot connect", false
	case ctx.Err() != nil:
		return "timeout", false
	default:
		return "connection lost", false
	}
}
