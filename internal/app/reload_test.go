package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

const securedCell = `
gateway: {routes: [{path: /, auth: none}]}
admin: {tls: {cert_file: tls.pem, key_file: tls.pem}}
link: {secret: link-0123456789abcdefghijklmnopqrstuvwxyz, tls: {cert_file: tls.pem, key_file: tls.pem}}
encryption: {master_keys: [master-0123456789abcdefghijklmnopqrstuvwxyz]}
audit: {signing_key: audit-0123456789abcdefghijklmnopqrstuvwxyz}
cells: [{name: a, instances: ["links://%s"], admin_listen: %q, database: a.db}]
`

func TestRenewedCertificatesAreServed(t *testing.T) {
	dir := t.TempDir()
	addresses, err := throwaway.Addresses(2)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "tollgate.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, securedCell, addresses[0], addresses[1]), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	for renewal := range 2 {
		roots, err := throwaway.Certificate(filepath.Join(dir, "tls.pem"))
		if err != nil {
			t.Fatal(err)
		}
		if renewal == 0 {
			go func() { stopped <- RunCell(ctx, path, CellOptions{}, io.Discard) }()
		}
		for _, address := range addresses {
			testkit.Eventually(t, address+" has the latest certificate", func() bool {
				conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
				return err == nil && conn.Close() == nil
			})
		}
	}
	stop()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
