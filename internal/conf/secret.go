package conf

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	minSecretLength = 32
	minSecretBytes  = 8 // Distinct ones: 32 random hex digits have fewer less than once in ten million.
)

// A Secret prints, logs and marshals as a placeholder. Convert it to a string to use it.
type Secret string

func (Secret) String() string { return "[secret]" }

// GoString covers the %#v verb.
func (s Secret) GoString() string { return s.String() }

// MarshalText covers JSON and slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

var mistypedReference = regexp.MustCompile(`^(\$[{(]?[A-Z_][A-Z0-9_]*\)?$|\$?\{?file:)`)

func isFile(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Check refuses a secret that is empty or could be guessed.
func (s Secret) Check(at Place) {
	const mend = "make one with: openssl rand -hex 32"
	switch distinct := slices.Compact(slices.Sorted(slices.Values([]byte(s)))); {
	case s == "":
		at.Errorf("a secret is required; %s", mend)
	case mistypedReference.MatchString(string(s)) || isFile(string(s)):
		at.Errorf("this looks like the name of a secret, not a secret; write ${NAME} or ${file:PATH}")
	case !utf8.ValidString(string(s)) || strings.ContainsFunc(string(s), unicode.IsControl):
		at.Errorf("the secret has a line break or is not plain text; save it as one line of UTF-8")
	case len(s) < minSecretLength:
		at.Errorf("the secret has %d characters and needs at least %d; %s", len(s), minSecretLength, mend)
	case len(distinct) < minSecretBytes:
		at.Errorf("the secret repeats too few characters to be random; %s", mend)
	}
}
