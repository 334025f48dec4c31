package conf

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

var (
	unknownField = regexp.MustCompile(`^field (.*) not found in type (\S+)$`)
	wrongType    = regexp.MustCompile(`(?s)^cannot construct .* into (\S+)$`)
	quotesValue  = regexp.MustCompile("^unknown anchor|^cannot construct")
	settingName  = regexp.MustCompile(`^[A-Za-z_-]{1,24}$`)
)

// reportYAML restates the decoder's errors in the file's own terms.
func (s *Source) reportYAML(err error, config reflect.Type) {
	if several, ok := errors.AsType[*yaml.LoadErrors](err); ok {
		for _, one := range several.Errors {
			s.report(one.Mark.Line, explain(one.Message, config))
		}
	} else if one, ok := errors.AsType[*yaml.LoadError](err); ok {
		message := one.Message
		if quotesValue.MatchString(message) {
			message = "put a value that starts with * or ! in quotes"
		} else if one.ContextMsg != "" {
			message = fmt.Sprintf("%s, %s that starts on line %d", message, one.ContextMsg, one.ContextMark.Line)
		}
		s.report(one.Mark.Line, "not valid YAML: "+message+s.hint(one.Mark.Line))
	} else if err != nil {
		s.report(1, err.Error())
	}
}

var unquotedReference = regexp.MustCompile(`[\[{].*[\s\[]\$\{`)

// hint names the commonest causes of a line that does not parse.
func (s *Source) hint(line int) string {
	lines := strings.Split(string(s.files[s.path]), "\n")
	at := min(max(line, 1), len(lines)) - 1
	switch text := lines[at]; {
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		return "; indent with spaces, not tabs"
	case unquotedReference.MatchString(text):
		return `; inside {…} or […], put "${NAME}" in quotes`
	case strings.Contains(lines[max(at-1, 0)]+text, "\u00a0"): // After a colon, it makes the next line the one that fails.
		return "; this line or the one above has a no-break space, so type a plain one there"
	default:
		return ""
	}
}

// explain never repeats a value from the file, since a misplaced one may be a secret.
func explain(message string, config reflect.Type) string {
	if match := unknownField.FindStringSubmatch(message); match != nil {
		name := "this setting"
		if settingName.MatchString(match[1]) {
			name = fmt.Sprintf("%q", match[1])
		}
		return fmt.Sprintf("%s is not known here; use one of: %s", name, strings.Join(settingsOf(config, match[2]), ", "))
	}
	if strings.HasPrefix(message, "yaml: no documents") {
		return "the file is empty; write the settings in it"
	}
	if strings.HasPrefix(message, "slog: ") {
		return "use one of debug, info, warn and error"
	}
	match := wrongType.FindStringSubmatch(message)
	if match == nil {
		return message
	}
	switch want := match[1]; {
	case strings.HasPrefix(want, "[]"):
		return "write a list here, like [a, b]"
	case want == "time.Duration":
		return "write a duration with its unit here, like 500ms, 30s or 5m"
	case want == "bool":
		return "write true or false here"
	case strings.Contains(want, "int"):
		return "write a whole number here, with no leading zero"
	case strings.HasPrefix(want, "float"):
		return "write a number here"
	case strings.HasPrefix(want, "map[") || settingsOf(config, want) != nil:
		return "write name: value pairs here"
	default:
		return "write a single value here"
	}
}

// settingsOf finds the struct type of that name within t and lists its settings.
func settingsOf(t reflect.Type, typeName string) []string {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return settingsOf(t.Elem(), typeName)
	case reflect.Struct:
		var names []string
		for name, field := range Settings(t) {
			if t.String() == typeName {
				names = append(names, name)
			} else if names = settingsOf(field.Type, typeName); names != nil {
				break
			}
		}
		return names
	default:
		return nil
	}
}

// Settings yields a struct's fields by their YAML names, those of inlined structs included.
func Settings(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if name != "" && name != "-" && !yield(name, field) {
				return
			}
		}
	}
}
