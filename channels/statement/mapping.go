package statement

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/money"
)

// Formats names the formats that are built in.
var Formats = []string{wechat.name, alipay.name, stripe.name, camtFormat, generic.name}

// A Mapping says how to read a statement: in a built-in format, or by columns of any names.
// The zero Mapping tells the built-in formats apart by their headers.
type Mapping struct {
	Format string `yaml:"format"` // `wechat`, `alipay`, `stripe`, `camt053` or `generic`. By default the header tells.

	Columns      Columns  `yaml:"columns"`       // The columns' names, in place of a format. See docs/statements.md#mappings.
	Types        Types    `yaml:"types"`         // The words of the type column. Any other makes a row that is only listed.
	Statuses     Statuses `yaml:"statuses"`      // More words of the status column. An unknown one is an error.
	Currency     string   `yaml:"currency"`      // For a file with no column for it.
	MinorUnits   bool     `yaml:"minor_units"`   // Amounts are in cents or the like.
	NegativeFees bool     `yaml:"negative_fees"` // What the channel kept is written below zero.

	// These apply to the built-in formats too.

	Zone      clock.Zone `yaml:"time_zone"`                                  // For times that name none. By default the format's own; with columns, the channel's or UTC.
	DateOrder string     `yaml:"date_order" jsonschema:"enum=dmy,enum=mdy"`  // For a file that does not show which.
	Decimal   string     `yaml:"decimal" jsonschema:"enum=point,enum=comma"` // The decimal mark, for a file that does not show which.
	Encoding  string     `yaml:"encoding"`                                   // Such as `gbk` or `windows-1252`.
	Sheet     string     `yaml:"sheet"`                                      // The worksheet, if several have the header.

	encoding encoding.Encoding
}

// Columns names the column that holds each part of a row.
type Columns struct {
	Type            string `yaml:"type"`             // Without it, a negative amount is a refund and any other a payment.
	Reference       string `yaml:"reference"`        // Our reference. A mapping needs it.
	RefundReference string `yaml:"refund_reference"` // If refunds have ours in another column.
	ChannelID       string `yaml:"channel_id"`       // The channel's own id.
	Status          string `yaml:"status"`           // Whether the row succeeded.
	Amount          string `yaml:"amount"`           // The amount before fees. A mapping needs it.
	Currency        string `yaml:"currency"`         // The amount's currency.
	Fee             string `yaml:"fee"`              // What the channel kept.
	Time            string `yaml:"time"`             // When it happened.
}

// Types lists the words of the type column. Any other word makes an Other row.
type Types struct {
	Payment []string `yaml:"payment"` // Those that mean a payment.
	Refund  []string `yaml:"refund"`  // Those that mean a refund.
}

// Statuses lists the words of the status column, besides our own three. Any other word is an error.
type Statuses struct {
	Succeeded  []string `yaml:"succeeded"`  // Those that mean success.
	Processing []string `yaml:"processing"` // Those that mean no outcome yet.
	Failed     []string `yaml:"failed"`     // Those that mean failure.
}

func (m *Mapping) hasColumns() bool { return m.Columns != Columns{} }

func (m *Mapping) detects() bool { return m.Format == "" && !m.hasColumns() }

// Check validates a mapping, and must come before its use.
func (m *Mapping) Check(at conf.Place) {
	m.Format, m.Currency = strings.ToLower(m.Format), strings.ToUpper(m.Currency)
	at.At("format").Require(m.Format == "" || slices.Contains(Formats, m.Format), "use one of %s, or give columns instead", strings.Join(Formats, ", "))
	at.At("date_order").Require(m.DateOrder == "" || m.DateOrder == dayFirst || m.DateOrder == monthFirst, "write dmy or mdy")
	at.At("decimal").Require(m.Decimal == "" || decimalMarks[m.Decimal] != 0, "write point or comma")
	if m.Encoding != "" {
		var err error
		m.encoding, err = htmlindex.Get(m.Encoding)
		at.At("encoding").Require(err == nil, "write an encoding like utf-8, gbk, shift_jis or windows-1252")
	}
	if m.hasColumns() {
		m.checkColumns(at)
		return
	}
	for _, setting := range []string{"types", "statuses", "currency", "minor_units", "negative_fees"} {
		at.At(setting).Require(!at.At(setting).Written(), "this goes with columns; give those, or remove it")
	}
}

func (m *Mapping) checkColumns(at conf.Place) {
	c := &m.Columns
	at.At("format").Require(m.Format == "", "give a format or columns, not both")
	at.At("columns", "reference").Require(c.Reference != "", "name the column that holds our reference")
	at.At("columns", "amount").Require(c.Amount != "", "name the column that holds the amount")
	at.At("currency").Require((c.Currency == "") != (m.Currency == ""), "give either a currency, or columns.currency")
	at.At("currency").Require(m.Currency == "" || money.IsCurrency(m.Currency), "write an ISO 4217 code, like USD")
	at.At("types").Require((c.Type == "") == (len(m.Types.Payment)+len(m.Types.Refund) == 0),
		"give columns.type and its words together, like {payment: [SALE], refund: [CREDIT]}")
	at.At("statuses").Require(c.Status != "" || !at.At("statuses").Written(), "name their column in columns.status")
	for setting, words := range map[string][]string{
		"types":    slices.Concat(m.Types.Payment, m.Types.Refund),
		"statuses": slices.Concat(m.Statuses.Succeeded, m.Statuses.Processing, m.Statuses.Failed),
	} {
		for i, word := range words {
			at.At(setting).Require(!isAmong(word, words[:i]), "%q is listed twice", word)
		}
	}
}

// layouts returns those that a table may have.
func (m *Mapping) layouts() []layout {
	if m.hasColumns() {
		return []layout{m.layout("mapping")}
	}
	return slices.DeleteFunc([]layout{generic, wechat, alipay, stripe}, func(l layout) bool { return m.Format != "" && m.Format != l.name })
}
