package risk

import (
	"bytes"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tollgate/internal/conf"
)

// A List is users, devices, addresses or any other texts. Letter case does not count, and a range holds its addresses.
type List struct {
	Values []conf.Secret `yaml:"values"` // The items. They may be personal, so they stay out of the log.
	File   string        `yaml:"file"`   // More items, one on each line.

	texts  map[string]bool
	ranges map[netip.Prefix]bool
	widths []int // Of the ranges.
}

const notAnAddress = "write an address like 203.0.113.7, or a range like 203.0.113.0/24"

// Read as plain text, each of these would match nothing, and so let through what it was meant to stop.
var (
	moreThanAnItem = regexp.MustCompile(`[,;"\t]|\s#`)
	likeAnAddress  = regexp.MustCompile(`^\d{1,3}(\.[\d*]{1,3}){3}([-/: ].*)?$|^[\da-f:]*::[\da-f:]*/`)
)

func (l *List) check(at conf.Place) {
	l.texts, l.ranges = map[string]bool{}, map[netip.Prefix]bool{}
	for i, value := range l.Values {
		at.At("values", i).Require(l.add(string(value)), notAnAddress)
	}
	if l.File == "" {
		return
	}
	text, err := io.ReadAll(transform.NewReader(bytes.NewReader(at.At("file").ReadFile(l.File)), unicode.BOMOverride(encoding.UTF8Validator)))
	if err != nil || bytes.Contains(text, []byte{0}) {
		at.At("file").Errorf("save %s as UTF-8 text", l.File)
		return
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "#"):
		case moreThanAnItem.MatchString(line):
			at.At("file").Errorf("line %d of %s: write one item alone, with no quotes, columns or comment; one that has such marks goes in values", i+1, l.File)
			return
		case !l.add(line):
			at.At("file").Errorf("line %d of %s: %s", i+1, l.File, notAnAddress)
			return
		}
	}
}

// add reports false of what is nearly an address.
func (l *List) add(value string) bool {
	value = strings.ToLower(strings.TrimSpace(value))
	network, err := netip.ParsePrefix(value)
	if address, notOne := netip.ParseAddr(value); notOne == nil {
		network, err = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), nil
	}
	if err != nil {
		l.texts[value] = value != ""
		return !likeAnAddress.MatchString(value)
	}
	if l.ranges[network.Masked()] = true; !slices.Contains(l.widths, network.Bits()) {
		l.widths = append(l.widths, network.Bits())
	}
	return true
}

func (l *List) has(value string) bool {
	if value = strings.TrimSpace(value); l.texts[strings.ToLower(value)] {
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
