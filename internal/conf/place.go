package conf

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A Place is a position in the config file, whether or not anything is written there.
// A mistake at an absent setting is reported on the line of its nearest parent.
type Place struct {
	src  *Source
	node *yaml.Node
	path string
	line int
}

// At descends by setting names (strings) and list positions (ints).
func (p Place) At(steps ...any) Place {
	for _, step := range steps {
		parent := p.node
		if parent != nil && parent.Alias != nil {
			parent = parent.Alias
		}
		p.node = nil
		if index, isIndex := step.(int); isIndex {
			p.path += fmt.Sprintf("[%d]", index)
			if parent != nil && index < len(parent.Content) {
				p.node, p.line = parent.Content[index], parent.Content[index].Line
			}
			continue
		}
		p.path += fmt.Sprint(".", step)
		if name, value := find(parent, step); name != nil {
			p.node, p.line = value, name.Line
		}
	}
	return p
}

// find returns a setting of a mapping: its own, or else the first that it merges in with <<.
func find(parent *yaml.Node, setting any) (name, value *yaml.Node) {
	if parent == nil {
		return nil, nil
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(cmp.Or(parent.Alias, parent).Content, 2) {
		switch name := pair[0]; {
		case len(pair) < 2:
		case cmp.Or(name.Alias, name).Value == setting:
			return name, pair[1]
		case name.ShortTag() == "!!merge" && pair[1].Kind == yaml.SequenceNode:
			merged = pair[1].Content
		case name.ShortTag() == "!!merge":
			merged = pair[1:]
		}
	}
	for i := 0; i < len(merged) && name == nil; i++ {
		name, value = find(merged[i], setting)
	}
	return name, value
}

// Written reports whether the file sets anything here.
func (p Place) Written() bool { return p.node != nil }

// Errorf reports a mistake here. The message says how to mend it.
func (p Place) Errorf(format string, args ...any) {
	p.src.report(p.line, strings.TrimPrefix(p.path, ".")+": "+fmt.Sprintf(format, args...))
}

// Require reports a mistake here unless ok.
func (p Place) Require(ok bool, format string, args ...any) {
	if !ok {
		p.Errorf(format, args...)
	}
}

// File returns the config file's own path.
func (p Place) File() string { return p.src.path }

// Path resolves a path against the config file's folder.
func (p Place) Path(path string) string { return p.src.resolve(path) }

// ReadFile reads a file named here, and has it watched with the config. It returns nil after reporting a failure.
func (p Place) ReadFile(path string) []byte {
	const longestPath = 1024
	if len(path) > longestPath || strings.Contains(path, "\n") || strings.Contains(path, "-----BEGIN") { // It may be a key, so it is not quoted.
		p.Errorf("write the file's path here, not its content")
		return nil
	}
	content, err := p.src.read(p.Path(path))
	if err != nil {
		p.Errorf("%v", err)
	}
	return content
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// IsName reports whether text can stand unescaped in headers, paths and metric labels.
func IsName(text string) bool { return namePattern.MatchString(text) }

// Name checks a name that must differ from those already in taken, and adds it.
func (p Place) Name(name string, taken map[string]bool) {
	p.Require(IsName(name), "write a name of 1 to 64 letters, digits, dots, dashes and underscores")
	p.Require(!taken[name] || !IsName(name), "%q is used twice; give each its own name", name)
	taken[name] = true
}

// Among checks that each name of a list is a known one.
func (p Place) Among(names, known []string) {
	for i, name := range names {
		p.At(i).Require(slices.Contains(known, name), "use one of %v", known)
	}
}

// IsAddress reports whether text is a host and a port.
func IsAddress(text string) bool {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

// Address checks a host:port.
func (p Place) Address(address string) {
	p.Require(IsAddress(address), "write host:port, like 127.0.0.1:8080")
}

// Between checks that a number or a duration is within bounds.
func Between[T ~int | ~int64 | ~float64](p Place, value, low, high T) {
	p.Require(value >= low && value <= high, "%v is out of range; use %v to %v", value, low, high)
}

// IsLoopback reports whether a host, without its port, is this machine alone.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
