package main

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/invopop/jsonschema"

	"tollgate/internal/conf"
)

// A setting is one row of the reference.
type setting struct {
	Path, Type, Default, Comment string
	Required, Restart            bool
	Settings                     []setting // Those directly within it.
}

// A surveyor walks the config's types beside their schema, and adds to it what reflection alone does not show.
type surveyor struct {
	comments map[string]string
	dir      string // Of the blank config.
	mistakes []error
}

func newReflector() *jsonschema.Reflector {
	return &jsonschema.Reflector{FieldNameTag: "yaml", DoNotReference: true, Anonymous: true, RequiredFromJSONSchemaTags: true, Mapper: schemaOfForm}
}

// survey returns the schema, and the top-level settings.
func survey() (*jsonschema.Schema, []setting, error) {
	config, dir, _, err := loadBlank()
	if err != nil {
		return nil, nil, err
	}
	reflector := newReflector()
	schema := reflector.Reflect(config)
	if err := reflector.AddGoComments("tollgate", "."); err != nil {
		return nil, nil, err
	}
	s := surveyor{comments: reflector.CommentMap, dir: dir}
	_, settings := s.walk(schema, reflect.TypeOf(config), []reflect.Value{reflect.ValueOf(config)}, setting{})
	schema.Title, schema.Definitions = "Tollgate's config", definitions
	return schema, settings, errors.Join(s.mistakes...)
}

// walk returns a type's name in the manual, and the settings directly within it. The values are those of the blank config.
func (s *surveyor) walk(schema *jsonschema.Schema, t reflect.Type, values []reflect.Value, at setting) (string, []setting) {
	switch {
	case t.Kind() == reflect.Pointer:
		return s.walk(schema, t.Elem(), inside(values), at)
	case schema.Type == "array":
		at.Path += "[]"
		name, settings := s.walk(schema.Items, t.Elem(), inside(values), at)
		return "list of " + plural(name), settings
	case t.Kind() == reflect.Map:
		at.Path += ".*"
		name, settings := s.walk(schema.AdditionalProperties, t.Elem(), nil, at)
		return "map of " + plural(name), settings
	case schema.Type == "object":
		var settings []setting
		for name, field := range conf.Settings(t) {
			within := setting{Path: strings.TrimPrefix(at.Path+"."+name, "."), Restart: at.Restart || field.Tag.Get("conf") == "restart"}
			if s.describe(&within, schema.Properties.Value(name), t, field, values); within.Required {
				schema.Required = append(schema.Required, name)
			}
			settings = append(settings, within)
		}
		return "section", settings
	}
	name := cmp.Or(forms[t].name, schema.Type)
	if schema.Enum != nil {
		name = "`" + strings.Join(words(schema.Enum), "`, `") + "`"
	}
	widen(schema)
	return name, nil
}

var byDefault = regexp.MustCompile(`By default (.*?)\.( |$)`)

// describe fills in a setting, and its schema, from a field of owner.
func (s *surveyor) describe(it *setting, schema *jsonschema.Schema, owner reflect.Type, field reflect.StructField, owners []reflect.Value) {
	if inlined := field.Index[:len(field.Index)-1]; len(inlined) > 0 {
		owner = owner.FieldByIndex(inlined).Type
	}
	comment := strings.ReplaceAll(s.comments[owner.PkgPath()+"."+owner.Name()+"."+field.Name], "\n", " ")
	if comment, it.Required = strings.CutSuffix(comment, "Required."); comment == "" {
		s.mistakes = append(s.mistakes, fmt.Errorf("%s has no description; write a comment on %s.%s", it.Path, owner, field.Name))
	}
	var values []reflect.Value
	stated := byDefault.FindStringSubmatch(comment)
	if stated == nil || field.Type.Kind() == reflect.Slice {
		for _, value := range owners {
			values = append(values, value.FieldByIndex(field.Index))
		}
	}
	it.Type, it.Settings = s.walk(schema, field.Type, values, *it)
	it.Comment = strings.TrimSpace(byDefault.ReplaceAllString(comment, ""))

	if schema.Description = strings.TrimSpace(comment); it.Restart {
		schema.Description += " A change needs a restart."
	}
	if stated != nil {
		it.Default = strings.ToUpper(stated[1][:1]) + stated[1][1:]
	} else if len(values) > 0 && it.Settings == nil && !it.Required {
		if schema.Default = asWritten(values[0], s.dir); schema.Default != nil {
			it.Default = fmt.Sprintf("`%v`", schema.Default)
		}
	}
}

// inside returns what pointers point to, or the items of lists.
func inside(values []reflect.Value) (items []reflect.Value) {
	for _, value := range values {
		if value.Kind() == reflect.Slice {
			for _, item := range value.Seq2() {
				items = append(items, item)
			}
		} else if !value.IsNil() {
			items = append(items, value.Elem())
		}
	}
	return items
}

func words(choices []any) (all []string) {
	for _, choice := range choices {
		all = append(all, fmt.Sprint(choice))
	}
	return all
}

func plural(name string) string {
	if strings.HasSuffix(name, "`") {
		return name
	}
	return name + "s"
}
