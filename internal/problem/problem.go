// Package problem holds the errors that callers see, as application/problem+json.
//
// A Problem is safe to show. Any other error is logged and never leaves the process.
package problem

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ContentType is the media type of a problem's body.
const ContentType = "application/problem+json"

// A Kind is a status with its code. Codes are stable: merchants branch on them.
type Kind struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
}

// The kinds, by status.
var (
	InvalidRequest         = Kind{400, "invalid_request"}
	IdempotencyKeyRequired = Kind{400, "idempotency_key_required"}
	InvalidToken           = Kind{401, "invalid_token"}
	InvalidSignature       = Kind{401, "invalid_signature"}
	StaleTimestamp         = Kind{401, "stale_timestamp"}
	Forbidden              = Kind{403, "forbidden"}
	RiskBlocked            = Kind{403, "risk_blocked"}
	StepUpRequired         = Kind{403, "step_up_required"}
	NotFound               = Kind{404, "not_found"}
	MethodNotAllowed       = Kind{405, "method_not_allowed"}
	RequestTimeout         = Kind{408, "request_timeout"}
	ReplayedNonce          = Kind{409, "replayed_nonce"}
	InvalidState           = Kind{409, "invalid_state"}
	OrderAlreadyPaid       = Kind{409, "order_already_paid"}
	OrderInProgress        = Kind{409, "order_in_progress"}
	BodyTooLarge           = Kind{413, "body_too_large"}
	Misdirected            = Kind{421, "misdirected"} // Only on the link.
	IdempotencyKeyReused   = Kind{422, "idempotency_key_reused"}
	InsufficientFunds      = Kind{422, "insufficient_funds"}
	RefundExceedsPayment   = Kind{422, "refund_exceeds_payment"}
	NoChannel              = Kind{422, "no_channel"}
	RateLimited            = Kind{429, "rate_limited"}
	HeadersTooLarge        = Kind{431, "headers_too_large"}
	OutcomeUnknown         = Kind{502, "outcome_unknown"}
	Overloaded             = Kind{503, "overloaded"}
	Unavailable            = Kind{503, "unavailable"}
	TimedOut               = Kind{504, "outcome_unknown"}
)

// Error lets a Kind be the target of errors.Is.
func (k Kind) Error() string { return k.Code }

// New returns a problem of this kind. The detail says what to mend.
func (k Kind) New(format string, args ...any) *Problem {
	return &Problem{Kind: k, Detail: fmt.Sprintf(format, args...)}
}

// Retryable reports whether the same call, sent again with its idempotency key, may succeed.
func (k Kind) Retryable() bool {
	return k.Status >= 500 || k.Status == http.StatusTooManyRequests || k.Status == http.StatusRequestTimeout
}

// MissingScope refuses a call that lacks a scope, at the gateway or in a cell.
func MissingScope(scope string) *Problem {
	return Forbidden.New("this call needs the scope %s, from the signing key and from the token if there is one", scope)
}

// A Problem is one refusal.
type Problem struct {
	Kind
	Detail    string        `json:"detail"`
	Wait      time.Duration `json:"-"` // How long until a retry is worthwhile, if known.
	Challenge string        `json:"-"` // For the header WWW-Authenticate.
}

func (p *Problem) Error() string { return p.Code + ": " + p.Detail }

// Unwrap returns the kind.
func (p *Problem) Unwrap() error { return p.Kind }

// RetryAfter returns the seconds for the Retry-After header, or 0 if the status takes none.
func (p *Problem) RetryAfter() int {
	if p.Status != http.StatusTooManyRequests && p.Status != http.StatusServiceUnavailable {
		return 0
	}
	return max(1, int((p.Wait+time.Second-1)/time.Second))
}

// In returns the problem that an answer's body holds.
func In(body []byte) error {
	refusal := new(Problem)
	return errors.Join(json.Unmarshal(body, refusal), refusal)
}

// Body is a problem as it is sent.
type Body struct {
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Code      string `json:"code"`
	Detail    string `json:"detail"`
	Retryable bool   `json:"retryable"`
	RequestID string `json:"request_id"`
}

// JSON returns the response body.
func (p *Problem) JSON(requestID string) []byte {
	body := Body{http.StatusText(p.Status), p.Status, p.Code, p.Detail, p.Retryable(), requestID}
	// Invalid UTF-8 quoted in a detail is the only way that this could fail.
	text, _ := json.Marshal(body, jsontext.AllowInvalidUTF8(true))
	return text
}
