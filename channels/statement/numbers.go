package statement

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/bojanz/currency"
	"golang.org/x/text/width"

	"tollgate/internal/money"
)

var decimalMarks = map[string]byte{"point": '.', "comma": ','}

// numbers reads one file's amounts. A file has one decimal mark, which the first amount that shows it settles.
type numbers struct {
	mark         byte // Zero until it is known.
	pointIsUsual bool // The file is of a sort that is not written where the comma is the mark.
}

func (n *numbers) parse(text string, in unit) (int64, error) {
	if amount, err := money.Parse(text, in.decimals); err == nil && (n.mark == '.' || !strings.Contains(text, ".")) {
		return amount, nil
	}
	plain, err := n.plain(text, in.code)
	if err != nil {
		return 0, err
	}
	return money.Parse(plain, in.decimals)
}

var (
	number     = regexp.MustCompile(`^([+-]?) ?([\d.,][\d.,' ]*)([eE][+-]?\d\d?)?$`)
	eitherMark = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	grouped    = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(\D\d{2,3})*\D\d{3})$`)
	signs      = strings.NewReplacer("−", "-", "’", "'", "\u00a0", " ", "\u2007", " ", "\u2009", " ", "\u202f", " ")
	noGroups   = strings.NewReplacer(".", "", ",", "", "'", "", " ", "")
	english    = currency.NewLocale("en")
)

// plain rewrites a number as a spreadsheet shows it, like "(1 234,50 €)", as money.Parse takes it.
func (n *numbers) plain(text, code string) (string, error) {
	symbol, _ := currency.GetSymbol(code, english)
	text = signs.Replace(width.Fold.String(text)) // NFKC would make a digit of a footnote's mark.
	if inner, isOpen := strings.CutPrefix(text, "("); isOpen && strings.HasSuffix(inner, ")") {
		text = "-" + inner[:len(inner)-1]
	} else if digits, hasMinus := strings.CutSuffix(text, "-"); hasMinus {
		text = "-" + digits
	}
	for _, label := range []string{code, symbol} {
		if before, after, found := strings.Cut(text, label); found && (after == "" || strings.Trim(before, "+-") == "") {
			text = strings.TrimSpace(before + after)
		}
	}
	parts := number.FindStringSubmatch(text)
	if parts == nil {
		return "", money.ErrNotDecimal
	}
	sign, digits, exponent := parts[1], parts[2], parts[3]
	if err := n.learn(digits, exponent != ""); err != nil {
		return "", err
	}
	whole, fraction, _ := strings.Cut(digits, string(n.mark))
	if !grouped.MatchString(whole) {
		return "", money.ErrNotDecimal
	}
	plain := sign + noGroups.Replace(whole) + "." + fraction
	if exponent == "" {
		return plain, nil
	}
	value, isNumber := new(big.Rat).SetString(plain + exponent)
	if !isNumber {
		return "", money.ErrNotDecimal
	}
	places, _ := value.FloatPrec()
	plain = value.FloatString(places)
	if len(strings.TrimPrefix(plain, "-")) > max(shownDigits, len(whole)+len(fraction)) && places == 0 {
		return "", errors.New("a spreadsheet may have rounded it; use the original file, or give the column a number format")
	}
	return plain, nil
}

// shownDigits is how many digits a spreadsheet shows before it rounds to an exponent.
const shownDigits = 11

// learn settles the decimal mark if the digits show it, and refuses digits that could be read two ways.
func (n *numbers) learn(digits string, hasExponent bool) error {
	last := strings.LastIndexAny(digits, ".,")
	if last < 0 {
		return nil
	}
	shown := digits[last]
	if strings.IndexByte(digits, shown) < last { // It comes twice, so it parts thousands.
		shown = '.' + ',' - shown
	} else if !hasExponent && eitherMark.MatchString(digits) {
		if n.mark != 0 {
			return nil
		}
		if shown != '.' || !n.pointIsUsual {
			return fmt.Errorf("the %q could part decimals or thousands; in a mapping, write decimal: point or decimal: comma", shown)
		}
	}
	if n.mark != 0 && n.mark != shown {
		return fmt.Errorf("this file's decimal mark is %q; write every amount with that", n.mark)
	}
	n.mark = shown
	return nil
}
