package drills

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"tollgate/client"
)

// An Operator calls the operator API under a URL.
type Operator struct{ URL, Token string }

// Reconcile has a channel's statement for a day fetched and matched, and returns how many rows agreed.
func (o Operator) Reconcile(ctx context.Context, channel, day string) (agreed int, err error) {
	var run struct {
		State    string `json:"state"`
		Error    string `json:"error"`
		Imported struct {
			Agreed int `json:"agreed"`
		} `json:"imported"`
	}
	url := o.URL + "/books/statements/" + channel + "/" + day
	// A cell may still be fetching a statement of its own accord.
	for deadline := time.Now().Add(persistence); run.State != "done"; {
		if err = exchange(ctx, http.MethodPost, url+"/fetch", o.Token, &run); err != nil && (time.Now().After(deadline) || !Sleep(ctx, time.Second)) {
			return 0, err
		}
		for err == nil && run.State == "running" && Sleep(ctx, 100*time.Millisecond) {
			err = exchange(ctx, http.MethodGet, url, o.Token, &run)
		}
		if err == nil && run.State != "done" {
			return 0, fmt.Errorf("the statement of %s for %s is %s: %s", channel, day, run.State, run.Error)
		}
	}
	return run.Imported.Agreed, nil
}

// OpenCases returns a violation for each of the newest cases that would need an operator.
func (o Operator) OpenCases(ctx context.Context, operations []*Operation) (violations []Violation, err error) {
	var page client.Page[struct {
		ID        string `json:"id"`
		PaymentID string `json:"payment_id"`
		Reference string `json:"reference"`
		Class     string `json:"class"`
		Why       string `json:"why"`
	}]
	err = exchange(ctx, http.MethodGet, fmt.Sprint(o.URL, "/cases?state=open&limit=", pageSize), o.Token, &page)
	for _, k := range page.Data {
		v := Violation{Rule: Unreconciled, Detail: fmt.Sprintf("%s on %s is open as %s: %s", k.ID, k.Reference, k.Class, k.Why)}
		for _, op := range operations {
			if op.Of == nil && k.PaymentID != "" && op.told().ID == k.PaymentID {
				v.Operation = op
			}
		}
		violations = append(violations, v)
	}
	return violations, err
}
