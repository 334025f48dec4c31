package main

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

func TestATableAndItsSheet(t *testing.T) {
	type sale struct {
		who   string
		minor int64
		code  string
	}
	s := new(screen)
	table(s, []sale{{"=Zoë", 1999, "USD"}, {"", -5, "JPY"}}, func(v *sale) row {
		return row{{"who", v.who}, {"unused", nil}, {"currency", currency(v.code)}, {"amount", amount{v.minor, v.code}}, {"age", 26*time.Hour + time.Minute}}
	}, "")
	equal(t, "for people", s.String(), ""+
		"WHO      AMOUNT  AGE\n"+
		"=Zoë  19.99 USD  1d 2h\n"+
		"-        -5 JPY  1d 2h\n")
	equal(t, "for spreadsheets", asJSON(s.sheet), `[["who","unused","currency","amount","age"],["'=Zoë","","USD","19.99","26h1m0s"],["","","JPY","-5","26h1m0s"]]`)
	for d, want := range map[time.Duration]string{-time.Second: "0s", 59 * time.Second: "59s", 10 * time.Minute: "10m", 70 * time.Second: "1m 10s", 48 * time.Hour: "2d"} {
		equal(t, d.String(), span(d), want)
	}
}

func TestNoTextMovesTheCursorOrForgesARow(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x1b[2J", "\u009b", "\x9b", "\xff", "\r", "\n", "\t", "\v", "\b", "\x7f", "\u202e", "\u2028", "\u00a0", "\u3164", "\U000e0041", " ", "  "}))
	hostile := func(r rune) bool {
		return r != '\n' && r != ' ' && (unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z) || r == '\u3164')
	}
	rapid.Check(t, func(t *rapid.T) {
		text, s := "x"+strings.Join(rapid.SliceOf(piece).Draw(t, "text"), ""), new(screen)
		table(s, []string{text}, func(text *string) row { return row{{"a", *text}, {"b", "end"}} }, "")
		s.card(row{{text, text}})
		s.say(text)
		out := s.String()
		lines := strings.Split(out, "\n")
		if len(lines) != 7 || strings.Count(lines[1], "  ") != 1 || strings.Count(lines[3], "  ") != 1 || strings.ContainsFunc(out, hostile) || !utf8.ValidString(out) {
			t.Fatalf("got %q", out)
		}
		text = strings.ToValidUTF8(text, "")
		if shown := printableJSON([]byte(asJSON(text))); strings.ContainsFunc(shown, hostile) || asJSON(unquoted(shown)) != asJSON(text) {
			t.Fatalf("as JSON, got %q", shown)
		}
	})
}

func unquoted(quoted string) string { return string(must(jsontext.AppendUnquote(nil, quoted))) }
