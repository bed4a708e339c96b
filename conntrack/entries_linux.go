package conntrack

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// ownEntries is the part of the conntrack table that starts in our port block.
type ownEntries struct {
	count uint64
	ports portSet
}

// countOwnEntries streams the table. The kernel leaves expired entries out of a
// dump, and collects them on the way.
func countOwnEntries(ownPorts [2]uint16) (*ownEntries, error) {
	local, err := localAddresses()
	if err != nil {
		return nil, err
	}
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC, Version: nl.NFNETLINK_V0})
	own := &ownEntries{}
	err = dump(request, unix.NETLINK_NETFILTER, func(message []byte) {
		source, ok := parseTCPSource(message)
		// A client elsewhere may use the same port numbers.
		if ok && within(ownPorts, source.Port()) && (source.Addr().IsLoopback() || local[source.Addr()]) {
			own.count++
			own.ports.add(source.Port())
		}
	})
	if err != nil {
		return nil, fmt.Errorf("dump the conntrack table: %w", err)
	}
	return own, nil
}

func localAddresses() (map[netip.Addr]bool, error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	local := make(map[netip.Addr]bool, len(addresses))
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local[prefix.Addr()] = true
		}
	}
	return local, nil
}

// parseTCPSource returns where a dumped TCP entry starts. It does not allocate,
// as it runs for every entry in the table.
func parseTCPSource(message []byte) (netip.AddrPort, bool) {
	if len(message) < nl.SizeofNfgenmsg {
		return netip.AddrPort{}, false
	}
	tuple := attribute(message[nl.SizeofNfgenmsg:], nl.CTA_TUPLE_ORIG)
	transport := attribute(tuple, nl.CTA_TUPLE_PROTO)
	protocol, port := attribute(transport, nl.CTA_PROTO_NUM), attribute(transport, nl.CTA_PROTO_SRC_PORT)
	if len(protocol) != 1 || protocol[0] != unix.IPPROTO_TCP || len(port) != 2 {
		return netip.AddrPort{}, false
	}
	kind := uint16(nl.CTA_IP_V4_SRC)
	if message[0] == unix.AF_INET6 {
		kind = nl.CTA_IP_V6_SRC
	}
	address, ok := netip.AddrFromSlice(attribute(attribute(tuple, nl.CTA_TUPLE_IP), kind))
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(port)), ok
}

// attribute returns the payload of the first netlink attribute of a kind.
func attribute(attributes []byte, kind uint16) []byte {
	for len(attributes) >= unix.NLA_HDRLEN {
		length := int(binary.NativeEndian.Uint16(attributes))
		if length < unix.NLA_HDRLEN || length > len(attributes) {
			return nil
		}
		if binary.NativeEndian.Uint16(attributes[2:])&nl.NLA_TYPE_MASK == kind {
			return attributes[unix.NLA_HDRLEN:length]
		}
		padded := (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
		attributes = attributes[min(padded, len(attributes)):]
	}
	return nil
}
