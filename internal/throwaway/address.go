package throwaway

import (
	"net"
	"syscall"
)

// Addresses returns loopback addresses that were free a moment ago.
func Addresses(count int) (addresses []string, err error) {
	for range count {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer free(listener)
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// free gives up a listener's port at once. After Close alone, a child between fork and exec would still hold it open.
func free(listener *net.TCPListener) {
	if socket, err := listener.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = listener.Close()
}
