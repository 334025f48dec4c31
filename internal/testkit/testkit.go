// Package testkit is what several packages' tests share: skipping for a missing program, fresh databases, and Redis.
package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"tollgate/internal/throwaway"
)

// Missing skips a test that lacks a program, and has make test name it at the end. In CI it fails instead.
func Missing(t testing.TB, program, install string) {
	t.Helper()
	message := fmt.Sprintf("%s needs %s; run: %s", t.Name(), program, install)
	if os.Getenv("CI") != "" {
		t.Fatal(message)
	}
	if list, err := os.OpenFile(os.Getenv("TOLLGATE_SKIPPED"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintln(list, "skipped:", message)
		_ = list.Close()
	}
	t.Skip(message)
}

var (
	postgres      *throwaway.Postgres
	startPostgres = sync.OnceValue(func() (err error) {
		postgres, err = throwaway.StartPostgres("max_connections=300")
		return err
	})
)

// Main runs a package's tests, then stops the server that Postgres may have started. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	if postgres != nil {
		postgres.Stop()
	}
}

// Postgres returns the URL of an empty database.
func Postgres(t testing.TB) string {
	t.Helper()
	if _, err := throwaway.FindPostgres(); err != nil {
		Missing(t, "PostgreSQL", throwaway.InstallPostgres)
	}
	if err := startPostgres(); err != nil {
		t.Fatal(err)
	}
	url, err := postgres.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

// OnEachDatabase runs a test on an empty SQLite database, and on an empty PostgreSQL one.
func OnEachDatabase(t *testing.T, test func(t *testing.T, address string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "cell.db")) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Eventually waits for something that another goroutine or process is doing.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
