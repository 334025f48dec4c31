package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"tollgate/internal/app"
)

// The benchmark itself is too slow for the suite, so a setting that becomes required would break it unseen.
func TestTheEstatesConfigIsValid(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tollgate.yaml")
	text := fmt.Appendf(nil, estateConfig, "127.0.0.1:1", "127.0.0.1:2", signSecret, "127.0.0.1:3")
	if err := os.WriteFile(path, append(text, `  - {name: cell-0, database: cell-0.db, instances: ["link://127.0.0.1:4"]}`...), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := app.Load(path); err != nil {
		t.Error(err)
	}
}
