//go:build !linux

package sock

import (
	"errors"
	"syscall"
)

func receive(fd uintptr, p []byte, flags int) (int, syscall.Errno) {
	return uninterrupted(func() (int, error) {
		n, _, err := syscall.Recvfrom(int(fd), p, flags)
		return n, err
	})
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	return uninterrupted(func() (int, error) { return syscall.Write(int(fd), p) })
}

func uninterrupted(call func() (int, error)) (int, syscall.Errno) {
	for {
		n, err := call()
		errno, failed := errors.AsType[syscall.Errno](err)
		if !failed {
			return n, 0
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}
