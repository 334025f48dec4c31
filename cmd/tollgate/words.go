package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"tollgate/internal/clock"
	"tollgate/internal/money"
)

// An amount is money as people read and write it: 19.99 USD.
type amount struct {
	minor    int64
	currency string
}

func (a amount) number() string { return money.Format(a.minor, money.Decimals(a.currency)) }
func (a amount) String() string { return money.Text(a.minor, a.currency) }

func parseAmount(number, currency string) (a amount, err error) {
	if a.currency = strings.ToUpper(currency); !money.IsCurrency(a.currency) {
		return a, exitUsage.errorf("give the amount's currency as an ISO 4217 code, like USD")
	}
	if a.minor, err = money.Parse(number, money.Decimals(a.currency)); err != nil {
		return a, exitUsage.errorf("cannot read the amount %q: %w; write it like %s", number, err, amount{1999, a.currency}.number())
	}
	return a, nil
}

// span gives a length of time in its two largest units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large, small time.Duration, names string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d%c %d%c", d/large, names[0], d%large/small, names[1]), " 0"+names[1:])
	}
	switch {
	case d >= day:
		return two(day, time.Hour, "dh")
	case d >= time.Hour:
		return two(time.Hour, time.Minute, "hm")
	case d >= time.Minute:
		return two(time.Minute, time.Second, "ms")
	default:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	}
}

// relative says how far a time is from now.
func relative(t clock.Time) string {
	since := time.Since(t.Std())
	if since < -time.Second {
		return "in " + span(-since.Round(time.Second))
	}
	return span(since) + " ago"
}

func percent(share float64) figure { return figure(strconv.FormatFloat(100*share, 'f', 1, 64) + "%") }

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// visible reports whether a terminal draws a character, and does nothing else with it.
func visible(r rune) bool {
	return unicode.IsPrint(r) && r != '\u2800' && !unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r) // Those are blanks.
}

// printable writes any other character as an escape, so that it cannot move the cursor, end the line or reorder it.
func printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if quoted := text[:size]; visible(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(quoted)
		} else {
			quoted = strconv.QuoteToASCII(quoted)
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = printable(lines[i])
	}
	return strings.Join(lines, "\n")
}

var straySpaces = regexp.MustCompile(`^ +| +$|  +`)

// inert also marks the spaces with which a text could pass for several columns, or wrap into a row of its own.
func inert(text string) string {
	return straySpaces.ReplaceAllStringFunc(printable(text), func(spaces string) string { return strings.Repeat("␣", len(spaces)) })
}

// printableJSON is for what JSON lets through: C1 controls and changes of direction. The value stays the same.
func printableJSON(text []byte) string {
	var out strings.Builder
	for _, r := range string(text) {
		if visible(r) || r == '\n' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
