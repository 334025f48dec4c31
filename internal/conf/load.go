// Package conf loads a strict YAML file into any struct, and says where and how to mend each mistake.
//
// It knows no setting. Each package owns its part of the config and checks it through a Place.
package conf

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxFileSize bounds the config and each file that it names.
const maxFileSize = 16 << 20

// A Source is one reading of a config file and of the files that it names.
type Source struct {
	path     string
	files    map[string][]byte // Nil content: the file could not be read.
	hidden   []string          // Pairs: what a reference stood for, and the reference.
	mistakes []error
}

// Load decodes the file at path over the defaults in config, then calls check with the root's place.
// The error lists every mistake with its line. The Source is returned even then, so that it can be watched.
func Load(path string, config any, check func(Place)) (*Source, error) {
	src := &Source{path: path, files: map[string][]byte{}}
	text, err := src.read(path)
	if err != nil {
		return src, err
	}
	var document yaml.Node
	if err := yaml.Load(text, &document); err != nil {
		src.reportYAML(err, nil)
		return src, errors.Join(src.mistakes...)
	}
	root := document.Content[0]
	src.expand(root)
	if len(src.mistakes) == 0 {
		src.reportYAML(root.Load(config, yaml.WithKnownFields(), yaml.WithUniqueKeys()), reflect.TypeOf(config))
	}
	if len(src.mistakes) == 0 {
		check(Place{src: src, node: root, line: root.Line})
	}
	return src, errors.Join(src.mistakes...)
}

var (
	reference    = regexp.MustCompile(`\$?\$\{[^}]*\}`)
	leadingZero  = regexp.MustCompile(`^[-+]?0[\d_]+$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// expand replaces ${NAME} and ${file:PATH} in values; $${ is a literal ${.
// It runs after parsing, so that no value can change the document's shape.
func (s *Source) expand(node *yaml.Node) {
	for i, child := range node.Content {
		// The decoder would drop an empty item or setting without a word, and with it a limit or a scope.
		if child.ShortTag() == "!!null" && node.Kind == yaml.SequenceNode {
			s.report(child.Line, "this list item is empty: fill it in or remove it")
		} else if child.ShortTag() == "!!null" && i%2 == 1 {
			s.report(node.Content[i-1].Line, "this setting has no value: give it one, after a colon and a space, or remove it")
		}
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			s.expand(child)
		}
		if leadingZero.MatchString(child.Value) { // YAML would read 0500 as 320.
			child.Tag, child.Style = "!!str", yaml.DoubleQuotedStyle
		}
	}
	if node.Kind != yaml.ScalarNode || !reference.MatchString(node.Value) {
		return
	}
	node.Tag, node.Style = "", 0 // So that "${PORT}" can be a number.
	node.Value = reference.ReplaceAllStringFunc(node.Value, func(ref string) string {
		if strings.HasPrefix(ref, "$$") {
			return ref[1:]
		}
		value, err := s.lookUp(ref[2 : len(ref)-1])
		if err != nil {
			s.report(node.Line, err.Error())
		}
		s.hide(value, ref)
		return value
	})
	if node.Value == "~" || strings.EqualFold(node.Value, "null") { // A variable that holds "null" must not unset its setting.
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	}
}

func (s *Source) lookUp(name string) (string, error) {
	if path, isFile := strings.CutPrefix(name, "file:"); isFile {
		content, err := s.read(s.resolve(path))
		// Editors add a last newline, and some a byte order mark; neither is part of a secret.
		value := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
		if err == nil && value == "" {
			err = fmt.Errorf("the file %s is empty", path)
		}
		return value, err
	}
	if !variableName.MatchString(name) { // It may be part of a secret, so it is not quoted.
		return "", errors.New("write ${NAME} or ${file:PATH}, or $${ for a literal ${")
	}
	value := os.Getenv(name)
	if value == "" {
		return "", fmt.Errorf("the environment variable %s is not set, or is empty", name)
	}
	return value, nil
}

func (s *Source) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.path), path)
}

func (s *Source) read(path string) ([]byte, error) {
	content, err := readBounded(path)
	s.files[path] = content
	return content, err
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var content bytes.Buffer
	if _, err := content.ReadFrom(io.LimitReader(file, maxFileSize+1)); err != nil {
		return nil, err
	}
	if content.Len() > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	}
	return content.Bytes(), nil
}

// Digest names this version of the config file, as sha256sum does.
func (s *Source) Digest() string { return fmt.Sprintf("%x", sha256.Sum256(s.files[s.path])) }

// minHidden is the length from which a reference's value is kept out of messages. A shorter one could be any word in them.
const minHidden = 16

// hide has messages show a reference in place of its value, which may be a secret in the wrong setting.
func (s *Source) hide(value, ref string) {
	for _, form := range []string{value, strings.ToLower(value), strings.ToUpper(value), filepath.Clean(value)} {
		if quoted := strconv.Quote(form); len(form) >= minHidden {
			s.hidden = append(s.hidden, form, ref, quoted[1:len(quoted)-1], ref)
		}
	}
}

func (s *Source) report(line int, message string) {
	for i := 0; i < len(s.hidden); i += 2 {
		message = strings.ReplaceAll(message, s.hidden[i], s.hidden[i+1])
	}
	s.mistakes = append(s.mistakes, fmt.Errorf("%s:%d: %s", s.path, max(line, 1), message))
}
