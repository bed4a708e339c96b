package conntrack

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// tableDump is one pass over the conntrack table.
type tableDump struct {
	live   uint64
	states map[string]uint64
	// growing is the state that gained most since the dump before, less our own.
	growing *cohort
	counts  [len(stateNames)]uint64
	// The entries that start in our port block, and their ports.
	own   uint64
	ports portSet
}

// stateNames has the kernel's enum tcp_conntrack, and then other protocols.
var stateNames = [...]string{
	"none", "syn_sent", "syn_recv", "established", "fin_wait", "close_wait", "last_ack", "time_wait", "close", "syn_sent2",
	stateUDP: "udp", stateUDPStream: "udp", stateICMP: "icmp", stateOther: "other",
}

const (
	stateUDP       = 10 + iota
	stateUDPStream // assured, and so with a longer timeout
	stateICMP
	stateOther
)

// dumpTable streams the table. The kernel leaves expired entries out of a
// dump, and collects them on the way.
func dumpTable(ownPorts [2]uint16, previous *tableDump) (*tableDump, error) {
	local, err := localAddresses()
	if err != nil {
		return nil, err
	}
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC, Version: nl.NFNETLINK_V0})
	table, cohorts := &tableDump{states: map[string]uint64{}}, new([len(stateNames)]cohort)
	var all [len(stateNames)]uint64
	err = dump(request, unix.NETLINK_NETFILTER, func(message []byte) {
		state, secondsLeft := parseState(message)
		all[state]++
		source, ok := parseTCPSource(message)
		// A client elsewhere may use the same port numbers.
		if ok && source.Port() != 0 && within(ownPorts, source.Port()) && (source.Addr().IsLoopback() || local[source.Addr()]) {
			table.own++
			table.ports.add(source.Port())
			return
		}
		table.counts[state]++
		cohorts[state].left[min(secondsLeft, longLived)]++
	})
	if err != nil {
		return nil, fmt.Errorf("dump the conntrack table: %w", err)
	}
	most := int64(math.MinInt64)
	for state, count := range all {
		table.live += count
		table.states[stateNames[state]] += count
		gain := int64(table.counts[state])
		if previous != nil {
			gain -= int64(previous.counts[state])
		}
		if gain > most {
			most, table.growing = gain, &cohorts[state]
		}
	}
	return table, nil
}

// parseState returns a dumped entry's index in stateNames, and its timeout.
func parseState(message []byte) (state int, secondsLeft uint32) {
	const assured = 1 << 2 // IPS_ASSURED
	attributes := message[min(nl.SizeofNfgenmsg, len(message)):]
	if timeout := attribute(attributes, nl.CTA_TIMEOUT); len(timeout) == 4 {
		secondsLeft = binary.BigEndian.Uint32(timeout)
	}
	protocol := attribute(attribute(attribute(attributes, nl.CTA_TUPLE_ORIG), nl.CTA_TUPLE_PROTO), nl.CTA_PROTO_NUM)
	if len(protocol) != 1 {
		return stateOther, secondsLeft
	}
	switch protocol[0] {
	case unix.IPPROTO_TCP:
		tcp := attribute(attribute(attribute(attributes, nl.CTA_PROTOINFO), nl.CTA_PROTOINFO_TCP), nl.CTA_PROTOINFO_TCP_STATE)
		if len(tcp) == 1 && tcp[0] < stateUDP {
			return int(tcp[0]), secondsLeft
		}
	case unix.IPPROTO_UDP:
		if status := attribute(attributes, nl.CTA_STATUS); len(status) == 4 && status[3]&assured != 0 {
			return stateUDPStream, secondsLeft
		}
		return stateUDP, secondsLeft
	case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
		return stateICMP, secondsLeft
	}
	return stateOther, secondsLeft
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
