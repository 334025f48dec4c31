package redis_test

import (
	"os"
	"path/filepath"
	"testing"

	"tollgate/internal/conf"
	"tollgate/internal/redis"
)

func TestTLSIsTheDefaultOffLoopback(t *testing.T) {
	path := filepath.Join(t.TempDir(), "redis.yaml")
	for section, want := range map[string]bool{
		`{addresses: ["127.0.0.1:6379", "localhost:6380"]}`:     false,
		`{addresses: ["127.0.0.1:6379", "redis.invalid:6379"]}`: true,
		`{addresses: ["redis.invalid:6379"], tls: false}`:       false,
		`{addresses: ["127.0.0.1:6379"], tls: true}`:            true,
	} {
		var config redis.Config
		check(t, os.WriteFile(path, []byte(section), 0o600))
		_, err := conf.Load(path, &config, config.Check)
		if check(t, err); config.TLS != want {
			t.Errorf("%s: tls is %v", section, config.TLS)
		}
	}
}
