package payments

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"tollgate/internal/problem"
	"tollgate/payments/risk"
	"tollgate/payments/store"
)

// A creation is a call that makes something, once for each idempotency key.
type creation struct {
	store.Receipt
	replayed  bool
	screening *screening // Nil for what the risk checks do not judge.
}

// newCreation keys a call to its owner. Its content is the call and the decoded request,
// so a retry may space or order its JSON differently.
func newCreation(caller *Caller, o owner, call string, request any) (*creation, error) {
	if caller.IdempotencyKey == "" {
		return nil, problem.IdempotencyKeyRequired.New("send an Idempotency-Key header, and the same one with every retry")
	}
	side := "merchant"
	if caller.Operator != "" { // All operators share their keys, so that one can finish another's refund.
		side = "operator"
	}
	content, err := json.Marshal(request, json.Deterministic(true))
	return &creation{Receipt: store.Receipt{
		Digest:      digest([]byte(o.merchant + "\n" + o.user + "\n" + side + "\n" + caller.IdempotencyKey)),
		Fingerprint: digest(fmt.Appendf(content, "\n%s\n%s", call, caller.IdempotencyKey)),
		Partition:   o.partition,
	}}, err
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// screenCreation readies a creation to be judged, if its key turns out to be new.
func (c *Core) screenCreation(caller *Caller, call *creation, m risk.Movement) (err error) {
	call.screening, err = c.screen(caller, m, func() (bool, error) { return c.store.KeyIsUsed(call.Digest) })
	return err
}

// wantMade names the key's row and, once that is known, the row of what the key has already made.
func wantMade[T any](c *creation, tx *store.Tx, table *store.Rows[T]) {
	if earlier := tx.Receipts.Want(c.Digest); earlier != nil && earlier.ObjectID != "" {
		table.Want(earlier.ObjectID)
	}
}

// makeOnce is once, and returns what was made now or before. That is nil after a refusal.
func makeOnce[T any](c *creation, w *work, table *store.Rows[T], create func() (objectID string, err error)) (*T, error) {
	if err := c.once(w, create); err != nil || c.Refusal != nil {
		return nil, err
	}
	return table.Get(c.ObjectID), nil
}

// once runs create unless the key has been used. A business refusal is stored like a result, so that a retry
// cannot succeed after its sender has been told no. It must be committed, so it is left in c.Refusal.
func (c *creation) once(w *work, create func() (objectID string, err error)) error {
	earlier := w.Receipts.Get(c.Digest)
	if c.replayed = earlier != nil && earlier.Fingerprint == c.Fingerprint; c.replayed {
		c.Receipt = *earlier
		return nil
	} else if earlier != nil {
		return problem.IdempotencyKeyReused.New("this Idempotency-Key was used for another call; resend that one, or use a new key")
	}
	c.ObjectID, c.Refusal = "", nil
	if c.screening != nil {
		var err error
		if c.Refusal, err = w.checkRisk(c.screening); c.Refusal != nil || err != nil {
			if c.Refusal == errBlocked { // A step-up is there to be met, under the same key.
				w.Receipts.Put(&c.Receipt)
			}
			return err
		}
	}
	err := w.Try(func() (err error) {
		if c.ObjectID, err = create(); err == nil && c.screening != nil {
			w.addToHistory(c.screening)
		}
		return err
	})
	if refusal, ok := errors.AsType[*problem.Problem](err); ok && refusal.Status == http.StatusUnprocessableEntity {
		c.ObjectID, c.Refusal = "", refusal
	} else if err != nil {
		return err
	}
	w.Receipts.Put(&c.Receipt)
	return nil
}

// failure returns the command's error, or else the refusal that it stored or found.
func (c *creation) failure(err error) error {
	if err == nil && c.Refusal != nil {
		return c.Refusal
	}
	return err
}
