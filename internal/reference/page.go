package main

import (
	"bytes"
	_ "embed"
	"regexp"
	"strings"
	"text/template"
)

//go:embed page.tmpl
var pageTemplate string

var pageOfManual = regexp.MustCompile(`docs/(([\w-]+\.md)(#[\w-]+)?)`)

func render(settings []setting) ([]byte, error) {
	var page bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{
		"linked": func(text string) string { return pageOfManual.ReplaceAllString(text, "[$2]($1)") },
		"rows":   rows,
	}).Parse(pageTemplate)).Execute(&page, settings)
	return page.Bytes(), err
}

// rows lists all that is within a top-level setting, by paths that leave out its name. One with nothing in it is its own row.
func rows(top setting) []setting {
	if top.Settings == nil {
		return []setting{top}
	}
	all := flatten(top.Settings)
	for i := range all {
		_, all[i].Path, _ = strings.Cut(all[i].Path, ".")
	}
	return all
}

func flatten(settings []setting) (all []setting) {
	for _, s := range settings {
		all = append(append(all, s), flatten(s.Settings)...)
	}
	return all
}
