package conformance

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestGenericBelievesOnlyItsOwnShape(t *testing.T) {
	each(t, func(r *rig) {
		c := r.charge("")
		for body, status := range map[string]int{
			`{"status":"refused"}`:                       http.StatusServiceUnavailable,
			`{"reference":"REF","status":"declined"}`:    http.StatusPaymentRequired,
			`{"reference":"REF","status":"refused"}`:     http.StatusOK,
			`{"reference":"other","status":"succeeded"}`: http.StatusOK,
			`{"reference":"REF","status":"authorised"}`:  http.StatusOK,
			`{"reference":"REF","status":"not_sent"}`:    http.StatusOK,
			`{"reference":"REF","status":"unrelated"}`:   http.StatusOK,
		} {
			r.meddling(says(status, strings.ReplaceAll(body, "REF", c.Reference)), func() { r.step(r.Pay, c, unknown) })
		}
	}, "generic")
}

func TestGenericChannelsDuties(t *testing.T) {
	each(t, func(r *rig) {
		expired := r.charge("")
		expired.ExpiresAt = 1
		r.step(r.Pay, expired, closed)
		stranger, _ := r.another("$secret", "x"+secret)
		r.step(stranger.Pay, r.charge(""), refused)

		late := r.charge("late") // This one fails in them.
		r.step(r.Pay, late, pending)
		r.step(r.Close, late, closed)
		r.hear(late.Reference, succeeded)
	}, "generic")
}

func TestTheSimulatorRemembersAcrossARestart(t *testing.T) {
	each(t, func(r *rig) {
		c, ctx := r.pay(r.charge("")), r.t.Context()
		refund := r.refund(c, 1000)
		r.want(r.Refund(ctx, refund), succeeded, pending)
		r.stop()
		file, err := os.OpenFile(r.books, os.O_WRONLY|os.O_APPEND, 0)
		must(r.t, err)
		_, err = file.WriteString(`{"channel":"channel","reference":"cut off by a cra`)
		must(r.t, errors.Join(err, file.Close()))

		for range 2 {
			r.start(keys)
			r.step(r.Query, c, succeeded)
			r.want(r.QueryRefund(ctx, refund), succeeded)
			r.want(r.Refund(ctx, r.refund(c, 991)), declined, refused)
			r.stop()
		}
	})
}
