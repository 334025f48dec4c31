package replay

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// populate has a new mapping's pages made in one go, which is cheaper than a fault for each.
const populate = unix.MAP_POPULATE

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id), err
}

func reserve(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, 0, size)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return fill(file, size)
	}
	return err
}
