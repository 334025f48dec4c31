package risk

import (
	"bytes"
	"io"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tollgate/internal/conf"
)

// A List is users, devices, addresses or any other texts. Letter case does not count, and a range holds its addresses.
type List struct {
	Values []conf.Secret `yaml:"values"` // They may be personal, so they stay out of the log.
	File   string        `yaml:"file"`   // One on each line.

	texts  map[string]bool
	ranges map[netip.Prefix]bool
	widths []int // Of the ranges.
}

func (l *List) check(at conf.Place) {
	l.texts, l.ranges = map[string]bool{}, map[netip.Prefix]bool{}
	for _, value := range l.Values {
		l.add(string(value))
	}
	if l.File == "" {
		return
	}
	text, err := io.ReadAll(transform.NewReader(bytes.NewReader(at.At("file").ReadFile(l.File)), unicode.BOMOverride(encoding.UTF8Validator)))
	at.At("file").Require(err == nil && !bytes.Contains(text, []byte{0}), "save %s as UTF-8 text", l.File)
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if !strings.HasPrefix(line, "#") {
			l.add(line)
		}
	}
}

func (l *List) add(value string) {
	value = strings.ToLower(strings.TrimSpace(value))
	network, err := netip.ParsePrefix(value)
	if address, notOne := netip.ParseAddr(value); notOne == nil {
		network, err = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), nil
	}
	if err != nil {
		l.texts[value] = value != ""
	} else if l.ranges[network.Masked()] = true; !slices.Contains(l.widths, network.Bits()) {
		l.widths = append(l.widths, network.Bits())
	}
}

func (l *List) has(value string) bool {
	if l.texts[strings.ToLower(value)] {
		return true
	} else if l.widths == nil {
		return false
	}
	address, err := netip.ParseAddr(value)
	return err == nil && slices.ContainsFunc(l.widths, func(bits int) bool {
		network, _ := address.Prefix(bits) // One that is too wide for the address is in no list.
		return l.ranges[network]
	})
}
