package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"tollgate/internal/admin"
	"tollgate/internal/id"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
)

func loadPayments(v *visit) any {
	text := v.Query.Get("q")
	if _, isCase := id.Case.Partition(id.Meant(text)); isCase {
		return redirect(pathOf("cases", id.Meant(text)))
	}
	found := get[admin.List[payments.Found]](v, v.withQuery("/find", "q", "status", "cursor"))
	if len(found.Value.Data) == 1 && text != "" && !v.Query.Has("cursor") {
		return redirect(pathOf("payments", found.Value.Data[0].ID))
	}
	return found
}

func (v *visit) paymentPath(call string) string { return pathOf("payments", v.r.PathValue("id"), call) }

func loadPayment(v *visit) any {
	return subject(v, get[payments.Timeline](v, v.paymentPath("timeline")))
}

// subject gives a page the status of the one thing that it is about.
func subject[T any](v *visit, part Part[T]) Part[T] {
	if part.Problem != nil && v.Refusal == nil {
		v.status = part.Problem.Status
	}
	return part
}

// amount reads a field in major units. An empty one is zero.
func (v *visit) amount(name string) (int64, error) {
	currency := v.field("currency")
	amount, err := money.Parse(cmp.Or(v.field(name), "0"), money.Decimals(currency))
	if err != nil {
		return 0, problem.InvalidRequest.New("write the %s like %s: %v", name, money.Format(1999, money.Decimals(currency)), err)
	}
	return amount, nil
}

func changePayment(call string) action {
	return func(v *visit) (string, error) {
		p, err := post[payments.PaymentView](v, v.paymentPath(call), struct{}{})
		if p.Status.Live() {
			return "The channel has given no outcome yet. Tollgate goes on asking it.", err
		}
		return "The payment’s status is now: " + words(p.Status) + ".", err
	}
}

// refundFailed has spent its key, like the API's own refusals of that status.
var refundFailed = problem.Kind{Status: http.StatusUnprocessableEntity, Code: "refund_failed"}

func refund(v *visit, call string, request any) (string, error) {
	r, err := post[payments.RefundView](v, v.paymentPath(call), request)
	switch amount := money.Text(r.Amount, r.Currency); {
	case errors.Is(err, problem.RefundExceedsPayment): // The API's words are in minor units.
		return "", problem.RefundExceedsPayment.New("that is more than is left to refund, counting refunds under way")
	case errors.Is(err, problem.IdempotencyKeyReused):
		return "", problem.IdempotencyKeyReused.New("this form was sent before with another amount; see what the timeline says of that before you refund again")
	case err != nil:
		return "", err
	case r.Status == lifecycle.Failed:
		return "", refundFailed.New("the refund of %s has failed (%s), and no money was returned", amount, words(r.Reason))
	case r.Status == lifecycle.Processing:
		return fmt.Sprintf("The refund of %s is recorded, and Tollgate will see it through: do not repeat it.", amount), nil
	default:
		return fmt.Sprintf("Refund of %s: %s.", amount, r.Status), nil
	}
}

var paymentActions = map[string]action{
	"query": changePayment("query"),
	"close": changePayment("close"),
	"refund": func(v *visit) (string, error) {
		amount, err := v.amount("amount")
		if err != nil {
			return "", err
		}
		return refund(v, "refunds", payments.RefundRequest{Amount: amount})
	},
	"return-surplus": func(v *visit) (string, error) { return refund(v, "return-surplus", struct{}{}) },
	"resend":         func(v *visit) (string, error) { return resend(v, payments.ResendRequest{Event: v.field("event")}) },
}
