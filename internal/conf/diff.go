package conf

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A Change is one setting that differs between two configs. Before and After are safe to log,
// and empty where the setting is absent.
type Change struct {
	Setting      string `json:"setting"`
	Before       string `json:"before"`
	After        string `json:"after"`
	NeedsRestart bool   `json:"-"` // The field, or one around it, is tagged conf:"restart".
}

// Diff lists what differs between two configs of one type, in order of setting.
func Diff(before, after any) []Change {
	was, is := map[string]leaf{}, map[string]leaf{}
	flatten(was, "", reflect.ValueOf(before), false)
	flatten(is, "", reflect.ValueOf(after), false)
	all := maps.Clone(was)
	maps.Copy(all, is)

	var changes []Change
	for _, setting := range slices.Sorted(maps.Keys(all)) {
		if a, b := was[setting], is[setting]; a != b {
			changes = append(changes, Change{strings.TrimPrefix(setting, "."), a.shown, b.shown, all[setting].restart})
		}
	}
	return changes
}

type leaf struct {
	shown   string
	secret  string // Compared, never shown.
	restart bool
}

func flatten(leaves map[string]leaf, path string, value reflect.Value, restart bool) {
	switch {
	case value.IsZero():
	case value.Kind() == reflect.Pointer:
		flatten(leaves, path, value.Elem(), restart)
	case hasSettings(value.Type()):
		for name, field := range Settings(value.Type()) {
			flatten(leaves, path+"."+name, value.FieldByIndex(field.Index), restart || field.Tag.Get("conf") == "restart")
		}
	case value.Kind() == reflect.Map:
		for key, item := range value.Seq2() {
			flatten(leaves, fmt.Sprint(path, ".", key), item, restart)
		}
	case value.Kind() == reflect.Slice && hasSettings(value.Type().Elem()):
		for i := range value.Len() {
			flatten(leaves, fmt.Sprintf("%s[%s]", path, label(value.Index(i), i)), value.Index(i), restart)
		}
	default:
		var secret string
		switch secrets := value.Interface().(type) {
		case Secret:
			secret = string(secrets)
		case []Secret:
			for _, one := range secrets {
				secret += string(one) + "\n"
			}
		}
		leaves[path] = leaf{fmt.Sprint(value), secret, restart}
	}
}

func hasSettings(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		for range Settings(t) {
			return true
		}
	}
	return false
}

// label names a list item by its fields tagged conf:"name", so that inserting an item changes no other.
func label(item reflect.Value, index int) string {
	var parts []string
	for _, field := range Settings(item.Type()) {
		if value := item.FieldByIndex(field.Index); field.Tag.Get("conf") == "name" && !value.IsZero() {
			parts = append(parts, fmt.Sprint(value))
		}
	}
	if parts == nil {
		return fmt.Sprint(index)
	}
	return strings.Join(parts, " ")
}
