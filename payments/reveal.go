package payments

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"tollgate/internal/id"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/payments/vault"
)

// An Origin is where a call came from.
type Origin struct {
	IP     string `json:"ip,omitempty"`
	Device string `json:"device,omitempty"`
}

// A RevealRequest says why an operator needs to see personal data.
type RevealRequest struct {
	Reason string `json:"reason"`
}

// Revealed is the sealed fields of a payment, a journal record or a channel's message.
type Revealed struct {
	Payer    *lifecycle.Payer `json:"payer,omitempty"`
	Origin   *Origin          `json:"origin,omitempty"`
	Sent     string           `json:"sent,omitempty"`
	Received string           `json:"received,omitempty"`
}

// sealedFields is those fields as they are stored.
type sealedFields struct {
	owner          owner
	payer, origin  string
	sent, received []byte
}

// Reveal decrypts what is sealed in one object, once the journal says who asked and why.
func (c *Core) Reveal(caller *Caller, objectID string, r RevealRequest) (*Revealed, error) {
	if err := checkLabel("reason", r.Reason); err != nil {
		return nil, err
	}
	sealed, err := c.findSealed(objectID)
	if err != nil {
		return nil, err
	}
	partition := sealed.owner.partition
	key, err := c.key(partition)
	if err != nil {
		return nil, err
	}
	if err := c.do(caller, nil, func(w *work) error { return w.noteAction(sealed.owner, "reveal", objectID, r) }, partition); err != nil {
		return nil, err
	}

	revealed := new(Revealed)
	payer, payerErr := key.OpenText(vault.Payer, sealed.payer)
	if payer != "" {
		payerErr = json.Unmarshal([]byte(payer), &revealed.Payer)
	}
	origin, originErr := key.OpenText(vault.Origin, sealed.origin)
	if ip, device, given := strings.Cut(origin, " "); given {
		revealed.Origin = &Origin{ip, device}
	}
	sent, sentErr := key.Open(vault.Message, sealed.sent)
	received, receivedErr := key.Open(vault.Message, sealed.received)
	revealed.Sent, revealed.Received = strings.ToValidUTF8(string(sent), "\uFFFD"), strings.ToValidUTF8(string(received), "\uFFFD")
	return revealed, errors.Join(payerErr, originErr, sentErr, receivedErr)
}

// findSealed asks every cell, since the id of a row in home has no room to say so.
func (c *Core) findSealed(objectID string) (*sealedFields, error) {
	if _, isID := id.Partition([]byte(objectID)); !isID {
		return nil, errNoObject
	}
	partitions, err := whereSurvey.Run(c, objectID)
	at := slices.Concat(partitions...)
	if len(at) == 0 {
		return nil, cmp.Or(err, error(errNoObject))
	}
	return readExisting(c, at[0], errNoObject, func() (*sealedFields, error) { return readSealed(c.store.Reader, objectID) })
}

var whereSurvey = Survey[string, []int]{"where", func(books *store.Reader, _ []*store.Partition, objectID string) ([]int, error) {
	sealed, err := readSealed(books, objectID)
	if sealed == nil {
		return nil, err
	}
	return []int{sealed.owner.partition}, nil
}}

func readSealed(books *store.Reader, objectID string) (*sealedFields, error) {
	switch id.Kind(objectID[:len(id.Payment)]) {
	case id.Payment:
		p, err := books.Payment(objectID)
		if p == nil {
			return nil, err
		}
		return &sealedFields{owner: ownerOfPayment(p), payer: p.SealedPayer, origin: p.Origin}, nil
	case id.Record:
		r, err := books.Record(objectID)
		if r == nil {
			return nil, err
		}
		return &sealedFields{owner: owner{r.Merchant, r.User, r.Partition}, origin: r.Origin}, nil
	default:
		e, err := books.Exchange(objectID)
		if e == nil {
			return nil, err
		}
		return &sealedFields{owner: owner{partition: e.Partition}, sent: e.Sent, received: e.Received}, nil
	}
}
