package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"time"

	"tollgate/internal/app"
	"tollgate/internal/conf"
	"tollgate/limiter"
)

// blank opens every list and optional section, and sets nothing. Of a list, the first item that has a setting gives its default.
const blank = `
gateway: {routes: [{}], shadow: {cells: [{}]}}
admin: {operators: [{}]}
tokens: {keys: [{jwks_url: given}]}
merchants: [{keys: [{}], webhooks: [{}]}]
redis: {}
cells: [{}]
channels: [{generic: {}}, {stripe: {}}, {alipay: {}}, {wechat: {}}, {http: {}}]
routing: {profiles: [{}], splits: [{channel: given}]}
risk: {rules: [{}], scorer: {}}
simulator: {}
`

// loadBlank returns a config that holds every default, the folder that its paths are under, and what the loader found missing.
func loadBlank() (config *app.Config, dir, missing string, err error) {
	if dir, err = os.MkdirTemp("", "tollgate-reference"); err != nil {
		return nil, "", "", err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "tollgate.yaml")
	if err := os.WriteFile(path, []byte(blank), 0o600); err != nil {
		return nil, "", "", err
	}
	config, mistakes := app.Load(path)
	return config, dir + string(filepath.Separator), fmt.Sprint(mistakes), nil
}

var surplusZeros = regexp.MustCompile(`(h)0m0s$|(m)0s$`)

// asWritten returns a value as a config would give it, or nil if it is the same as nothing.
func asWritten(value reflect.Value, dir string) any {
	switch v := value.Interface().(type) {
	case conf.Secret:
		return nil
	case time.Duration:
		return surplusZeros.ReplaceAllString(v.String(), "$1$2")
	case slog.Level:
		return strings.ToLower(v.String())
	case limiter.Rate:
		if !v.Limited() {
			return nil
		}
		return v.String()
	case fmt.Stringer:
		return v.String()
	}
	switch kind := value.Kind(); {
	case (kind == reflect.String || kind == reflect.Slice || kind == reflect.Map) && value.Len() == 0:
		return nil
	case kind == reflect.String:
		return strings.TrimPrefix(value.String(), dir)
	default:
		return value.Interface()
	}
}
