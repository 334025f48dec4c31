package replay

import (
	"os"

	"golang.org/x/sys/unix"
)

const populate = 0

func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

func reserve(file *os.File, size int64) error { return fill(file, size) }
