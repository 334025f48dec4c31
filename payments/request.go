package payments

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/money"
	"tollgate/internal/problem"
	"tollgate/payments/lifecycle"
	"tollgate/router"
)

// A PayRequest asks for a payment or a top-up.
type PayRequest struct {
	OrderNo      string            `json:"order_no"`
	Amount       int64             `json:"amount"`
	Currency     string            `json:"currency"`
	Method       string            `json:"method"`
	Description  string            `json:"description,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	ExpiresIn    *int64            `json:"expires_in,omitzero"`
	ReturnURL    string            `json:"return_url,omitempty"`
	PaymentToken string            `json:"payment_token,omitempty"`
	Payer        lifecycle.Payer   `json:"payer,omitzero"`
}

// A RefundRequest asks for some of a payment back.
type RefundRequest struct {
	Amount int64 `json:"amount"`
}

// A TransferRequest moves wallet money to another user.
type TransferRequest struct {
	ToUser   string `json:"to_user"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// A HoldRequest is a try.
type HoldRequest struct {
	Amount    int64  `json:"amount"`
	Currency  string `json:"currency"`
	ExpiresIn *int64 `json:"expires_in"`
}

// A ConfirmRequest confirms a hold: all of it, unless it gives an amount.
type ConfirmRequest struct {
	Amount OptionalAmount `json:"amount"`
}

// An OptionalAmount tells null from absent. A caller whose arithmetic gave null must not be taken to mean "all".
type OptionalAmount struct {
	Given bool
	Value int64
}

// UnmarshalJSON implements json.Unmarshaler.
func (a *OptionalAmount) UnmarshalJSON(text []byte) error {
	a.Given = true
	return json.Unmarshal(text, &a.Value)
}

func (r *PayRequest) check() error {
	const maxMetadata = 50
	err := cmp.Or(
		CheckOrderNo(r.OrderNo), checkMoney(r.Amount, r.Currency), checkExpiry(r.ExpiresIn, maxExpiry),
		require(conf.IsName(r.Method), "method must name a way to pay, like card or balance"),
		checkText("description", r.Description, 1000), checkText("payment_token", r.PaymentToken, 2048),
		require(!isCardNumber(r.PaymentToken), "payment_token looks like a card number; send the channel's token for the card"),
		checkText("return_url", r.ReturnURL, 2048), checkReturnURL(r.ReturnURL),
		checkText("payer.name", r.Payer.Name, 200), checkText("payer.email", r.Payer.Email, 254), checkText("payer.phone", r.Payer.Phone, 32),
		checkText("payer.ip", r.Payer.IP, 45),
		require(len(r.Metadata) <= maxMetadata, "metadata may have up to %d keys", maxMetadata),
	)
	for key, value := range r.Metadata {
		err = cmp.Or(err, checkText("each key of metadata", key, 64), checkText("each value of metadata", value, 500))
	}
	return err
}

func (r *TransferRequest) check(from string) error {
	return cmp.Or(
		require(router.ValidUser([]byte(r.ToUser)), "to_user must be %s", router.UserRule),
		require(r.ToUser != from, "to_user must be another user"),
		checkMoney(r.Amount, r.Currency),
	)
}

func require(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return problem.InvalidRequest.New(format, args...)
}

// checkMoney refuses an amount or a currency that no call may have.
func checkMoney(amount int64, currency string) error {
	return cmp.Or(checkAmount(amount), require(money.IsCurrency(currency), "currency must be an ISO 4217 code in capitals, like USD"))
}

func checkAmount(amount int64) error {
	return require(amount >= 1 && amount <= money.MaxAmount, "amount must be a whole number of minor units, from 1 to 10^15")
}

// CheckOrderNo refuses what cannot be an order's number.
func CheckOrderNo(orderNo string) error { return checkLabel("order_no", orderNo) }

// checkLabel refuses a caller's own name for something, unless it is one short line.
func checkLabel(field, label string) error {
	const longest = 128
	if label == "" || !utf8.ValidString(label) || utf8.RuneCountInString(label) > longest || strings.ContainsFunc(label, unicode.IsControl) {
		return problem.InvalidRequest.New("%s must be 1 to %d characters, none a control character", field, longest)
	}
	return nil
}

// checkText refuses NUL, which PostgreSQL cannot store.
func checkText(field, text string, longest int) error {
	if utf8.RuneCountInString(text) > longest || strings.IndexByte(text, 0) >= 0 {
		return problem.InvalidRequest.New("%s may have up to %d characters, and no NUL", field, longest)
	}
	return nil
}

var cardDigits = regexp.MustCompile(`^(2[2-7]\d{14}|[3-6]\d{12,18})$`)

// isCardNumber looks for an issuer's prefix and Luhn's check digit.
func isCardNumber(token string) bool {
	if token == "" || token[0] < '2' || token[0] > '6' {
		return false
	}
	digits, sum := strings.NewReplacer(" ", "", "-", "").Replace(token), 0
	if !cardDigits.MatchString(digits) {
		return false
	}
	for i, digit := range digits {
		n := int(digit-'0') << ((len(digits) - i + 1) % 2)
		sum += n/10 + n%10
	}
	return sum%10 == 0
}

func checkReturnURL(text string) error {
	if text == "" {
		return nil
	}
	u, err := url.Parse(text)
	return require(err == nil && u.Host != "" && u.Scheme != "" && u.Scheme != "javascript", "return_url must be a whole URL, like https://shop.example/done")
}

func checkExpiry(seconds *int64, longest time.Duration) error {
	if most := int64(longest.Seconds()); seconds != nil && (*seconds < 1 || *seconds > most) {
		return problem.InvalidRequest.New("expires_in must be 1 to %d seconds", most)
	}
	return nil
}

func lifetime(seconds *int64, otherwise time.Duration) time.Duration {
	if seconds == nil {
		return otherwise
	}
	return time.Duration(*seconds) * time.Second
}

// CheckDay refuses what is not a date.
func CheckDay(day string) error {
	start, isDate := clock.Zone{}.DayStart(day)
	return require(isDate && start > 0, "write the day like 2027-01-02")
}

func checkUser(user string) error {
	return require(router.ValidUser([]byte(user)), "the user must be %s", router.UserRule)
}

// CheckMerchant refuses a merchant that is not in the config, so that an operator's slip does not look like success.
func (c *Core) CheckMerchant(merchant string) error {
	if _, known := c.settings.Load().Subscriptions[merchant]; !known {
		return problem.NotFound.New("there is no such merchant")
	}
	return nil
}
