package router

import (
	"fmt"
	"sync/atomic"
	"time"

	"tollgate/internal/link"
	"tollgate/internal/problem"
)

// A Claim is a cell's title to a partition. Of two, the one with the higher epoch holds.
type Claim struct {
	Cell  string
	Epoch int64
}

// Owners is what one process has learnt from Tollgate cells of who owns each partition. It may be out of date,
// which costs a refusal and never a wrong answer.
type Owners [Home + 1]atomic.Pointer[Claim]

// Of returns a partition's owner, or "" if none is known.
func (o *Owners) Of(partition int) string {
	if claim := o[partition].Load(); claim != nil {
		return claim.Cell
	}
	return ""
}

// Claims returns all that is known.
func (o *Owners) Claims() (claims [Home + 1]Claim) {
	for partition := range o {
		if claim := o[partition].Load(); claim != nil {
			claims[partition] = *claim
		}
	}
	return claims
}

// Learn takes a claim that is later than the one known, or that replaces one which has been found wrong.
func (o *Owners) Learn(partition int, claim, wrong Claim) {
	for {
		known := o[partition].Load()
		if known != nil && claim.Epoch <= known.Epoch && *known != wrong || o[partition].CompareAndSwap(known, &claim) {
			return
		}
	}
}

// A Referral is a cell's refusal of a partition, with what it knows of the owner. The call has done nothing.
type Referral struct {
	Partition int
	Claim
	Moving bool // It is changing hands this instant.
}

// Patience is how long a call waits for a partition that is changing hands.
const Patience = 3 * time.Second

const (
	headerReferral = "Tollgate-Referral"
	referralFormat = "%d %q %d %t"
)

func (r *Referral) Error() string {
	return fmt.Sprintf("this cell does not serve partition %d", r.Partition)
}

// Write makes a reply the referral.
func (r *Referral) Write(reply *link.Reply, request *link.Request) {
	reply.Refuse(problem.Misdirected.New("%v", r), request)
	reply.Headers.AddString(headerReferral, fmt.Sprintf(referralFormat, r.Partition, r.Cell, r.Epoch, r.Moving))
}

// ReadReferral returns the referral that a reply is, or nil.
func ReadReferral(reply *link.Reply) *Referral {
	if reply.Status != problem.Misdirected.Status {
		return nil
	}
	for name, value := range reply.Headers.All() {
		r := new(Referral)
		if _, err := fmt.Sscanf(string(value), referralFormat, &r.Partition, &r.Cell, &r.Epoch, &r.Moving); err == nil &&
			string(name) == headerReferral && r.Partition >= 0 && r.Partition <= Home {
			return r
		}
	}
	return nil
}

// Follow learns from a cell's referral. It reports whether to try the partition's owner, and first waits if it is moving.
func (o *Owners) Follow(r *Referral, from string, began time.Time) bool {
	o.Learn(r.Partition, r.Claim, Claim{})
	waited := time.Since(began)
	if owner := o.Of(r.Partition); waited > Patience || owner == "" || owner == from {
		if waited > Patience || !r.Moving {
			return false
		}
		time.Sleep(2*time.Millisecond + waited/8)
	}
	return true
}

// ErrNoOwner is the answer once a referral leads nowhere.
var ErrNoOwner = problem.Unavailable.New("no cell serves this user just now; try again shortly. An operator can see why with: tollgate cells status")
