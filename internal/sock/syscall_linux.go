package sock

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func receive(fd uintptr, p []byte, flags int) (int, syscall.Errno) {
	return transmit(unix.SYS_RECVFROM, fd, p, flags)
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	return transmit(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

func transmit(call, fd uintptr, p []byte, flags int) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), uintptr(flags), 0, 0)
		if errno == 0 {
			return int(n), 0
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}
