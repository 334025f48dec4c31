package gateway

import (
	"bytes"
	"net/netip"
	"slices"
	"unsafe"
)

// forwarders finds the client behind trusted proxies. Each proxy appends its own peer to X-Forwarded-For,
// so the client is the last address that is not a trusted proxy's; all before it are hearsay.
type forwarders struct {
	trusted []Network
	peer    netip.Addr
	found   netip.Addr
}

func (f *forwarders) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(f.trusted, func(n Network) bool { return n.Contains(address) })
}

// read takes the X-Forwarded-For headers in order.
func (f *forwarders) read(header []byte) {
	if !f.trusts(f.peer) {
		return
	}
	for entry := range bytes.SplitSeq(header, []byte(",")) {
		entry = bytes.TrimSpace(entry)
		text := unsafe.String(unsafe.SliceData(entry), len(entry)) // Not kept, so it need not be copied.
		address, err := netip.ParseAddr(text)
		if err != nil {
			withPort, _ := netip.ParseAddrPort(text)
			address = withPort.Addr()
		}
		if address = address.Unmap().WithZone(""); !f.found.IsValid() || !f.trusts(address) {
			f.found = address
		}
	}
}

func (f *forwarders) client() netip.Addr {
	if f.found.IsValid() {
		return f.found
	}
	return f.peer
}
