package store

import (
	"fmt"
	"io"
)

// WriteMetrics writes the state of the readers' pool, and the bound on the committer's queue, in Prometheus's text format.
func (s *Store) WriteMetrics(w io.Writer) {
	pool := s.db.Stats()
	for name, value := range map[string]any{
		"readers_busy": pool.InUse, "readers_limit": pool.MaxOpenConnections,
		"reader_waits_total": pool.WaitCount, "reader_wait_seconds_total": pool.WaitDuration.Seconds(),
		"queue_limit": cap(s.queue),
	} {
		fmt.Fprintf(w, "tollgate_store_%s{cell=%q} %v\n", name, s.cell, value)
	}
}
