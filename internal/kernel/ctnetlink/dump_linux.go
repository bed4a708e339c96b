package ctnetlink

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/ti-mo/conntrack"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/nlmsg"
)

// Entry is one entry of a dump.
type Entry struct {
	Tuple
	// TCPState is the kernel's enum tcp_conntrack.
	TCPState    uint8
	Assured     bool
	Translated  bool // by NAT, of either end
	SecondsLeft uint32
	// AfterSNAT is the first packet as it left, if NAT changed its source.
	AfterSNAT Tuple
}

// Dump streams the table of the calling thread's network namespace. The kernel
// leaves expired entries out, and collects them on the way.
func Dump(visit func(Entry)) error {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC, Version: nl.NFNETLINK_V0})
	if err := nlmsg.Dump(request, unix.NETLINK_NETFILTER, func(message []byte) { visit(parse(message)) }); err != nil {
		return fmt.Errorf("dump the conntrack table: %w", err)
	}
	return nil
}

// parse leaves zero what a message lacks. It does not allocate, as it runs for every entry in the table.
func parse(message []byte) Entry {
	if len(message) < nl.SizeofNfgenmsg {
		return Entry{}
	}
	attributes := message[nl.SizeofNfgenmsg:]
	status := conntrack.Status(number(attributes, nl.CTA_STATUS))
	entry := Entry{
		Tuple:       parseTuple(message[0], nlmsg.Attribute(attributes, nl.CTA_TUPLE_ORIG)),
		TCPState:    uint8(number(attributes, nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP, nl.CTA_PROTOINFO_TCP_STATE)),
		Assured:     status.Assured(),
		Translated:  status&conntrack.StatusNATMask != 0,
		SecondsLeft: number(attributes, nl.CTA_TIMEOUT),
	}
	if status&conntrack.StatusSrcNAT != 0 {
		reply := parseTuple(message[0], nlmsg.Attribute(attributes, nl.CTA_TUPLE_REPLY))
		entry.AfterSNAT = Tuple{reply.Protocol, reply.Destination, reply.Source}
	}
	return entry
}

func parseTuple(family uint8, tuple []byte) Tuple {
	addresses, transport := nlmsg.Attribute(tuple, nl.CTA_TUPLE_IP), nlmsg.Attribute(tuple, nl.CTA_TUPLE_PROTO)
	endpoint := func(ipv4, ipv6, port uint16) netip.AddrPort {
		kind := ipv4
		if family == unix.AF_INET6 {
			kind = ipv6
		}
		address, _ := netip.AddrFromSlice(nlmsg.Attribute(addresses, kind))
		return netip.AddrPortFrom(address, uint16(number(transport, port)))
	}
	return Tuple{
		Protocol:    uint8(number(transport, nl.CTA_PROTO_NUM)),
		Source:      endpoint(nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC, nl.CTA_PROTO_SRC_PORT),
		Destination: endpoint(nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST, nl.CTA_PROTO_DST_PORT),
	}
}

func number(attributes []byte, path ...uint16) uint32 {
	switch value := nlmsg.Attribute(attributes, path...); len(value) {
	case 1:
		return uint32(value[0])
	case 2:
		return uint32(binary.BigEndian.Uint16(value))
	case 4:
		return binary.BigEndian.Uint32(value)
	}
	return 0
}
