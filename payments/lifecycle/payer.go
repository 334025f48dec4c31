package lifecycle

import (
	"strings"
	"unicode/utf8"
)

// A Payer is the person who pays, as the merchant knows them.
type Payer struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
	Phone string `json:"phone,omitempty"`
	IP    string `json:"ip,omitempty"` // Of the payer's browser, for a channel that asks.
}

// Masked returns enough for the payer to know themselves by, and no more.
func (p Payer) Masked() *Payer {
	initial := func(text string) string {
		if first, size := utf8.DecodeRuneInString(text); size < len(text) {
			return string(first) + "***"
		}
		return strings.Repeat("***", min(len(text), 1))
	}
	masked := &Payer{Name: initial(p.Name), Email: initial(p.Email), Phone: initial(p.Phone), IP: initial(p.IP)}
	if local, domain, isAddress := strings.Cut(p.Email, "@"); isAddress {
		masked.Email = initial(local) + "@" + initial(domain)
	}
	if digits := []rune(p.Phone); len(digits) > 6 {
		masked.Phone = "***" + string(digits[len(digits)-2:])
	}
	return masked
}
