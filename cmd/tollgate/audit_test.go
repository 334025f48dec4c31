package main

import (
	"os"
	"testing"
)

func TestAuditVerifyDoesNotPassWithoutItsShippedCheckpoints(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	start(t, s.dir, "--user alice", "up", "--dir", ".", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0").stop()
	contains(t, s.run(0, "audit", "verify"), "is whole")
	equal(t, "moving the folder", os.Rename(s.path("checkpoints"), s.path("copy")), nil)
	contains(t, s.run(2, "audit", "verify"), "audit.ship_to", "--checkpoints")
	contains(t, s.run(0, "audit", "verify", "--checkpoints", "copy"), "is whole")
}
