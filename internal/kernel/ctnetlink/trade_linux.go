package ctnetlink

import (
	"net/netip"
	"os"
	"time"

	"github.com/ti-mo/conntrack"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Trade deletes one entry to make room for another, as [Conn.Create] makes it,
// and reports whether that one got the place. A flood takes a free place within
// microseconds, so both requests go in one system call, which the library cannot do.
func (c *Conn) Trade(old, wanted Tuple, life time.Duration) (made bool, err error) {
	// A packet that is being refused holds a place for a moment too.
	const tries = 4
	for _, tuple := range []Tuple{old, wanted} {
		if _, err := tuple.flow(); err != nil { // a deletion without a tuple would flush the table
			return false, err
		}
	}
	batch := newRequest(nl.IPCTNL_MSG_CT_DELETE, 0, old).Serialize()
	create := newRequest(nl.IPCTNL_MSG_CT_NEW, unix.NLM_F_CREATE|unix.NLM_F_EXCL, wanted)
	create.AddData(tupleAttribute(nl.CTA_TUPLE_REPLY, Tuple{wanted.Protocol, wanted.Destination, wanted.Source}))
	create.AddData(nl.NewRtAttr(nl.CTA_TIMEOUT, nl.BEUint32Attr(uint32(life.Seconds()))))
	create.AddData(nl.NewRtAttr(nl.CTA_STATUS, nl.BEUint32Attr(uint32(keptStatus))))
	for range tries {
		batch = append(batch, create.Serialize()...)
	}
	fd, err := openPlain()
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	// The kernel has acted once this returns, and Keep tells how it went.
	if err := unix.Sendto(fd, batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return false, os.NewSyscallError("sendto", err)
	}
	return c.Keep(wanted, life)
}

const keptStatus = conntrack.StatusConfirmed | conntrack.StatusSeenReply | conntrack.StatusAssured

func newRequest(kind, flags int, tuple Tuple) *nl.NetlinkRequest {
	family := uint8(unix.AF_INET6)
	if tuple.Source.Addr().Unmap().Is4() {
		family = unix.AF_INET
	}
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|kind, flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family, Version: nl.NFNETLINK_V0})
	request.AddData(tupleAttribute(nl.CTA_TUPLE_ORIG, tuple))
	return request
}

func tupleAttribute(kind int, tuple Tuple) *nl.RtAttr {
	attribute := nl.NewRtAttr(unix.NLA_F_NESTED|kind, nil)
	addresses := attribute.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil)
	transport := attribute.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	transport.AddRtAttr(nl.CTA_PROTO_NUM, []byte{tuple.Protocol})
	add := func(endpoint netip.AddrPort, ipv4, ipv6, port int) {
		address, kind := endpoint.Addr().Unmap(), ipv6
		if address.Is4() {
			kind = ipv4
		}
		addresses.AddRtAttr(kind, address.AsSlice())
		transport.AddRtAttr(port, nl.BEUint16Attr(endpoint.Port()))
	}
	add(tuple.Source, nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC, nl.CTA_PROTO_SRC_PORT)
	add(tuple.Destination, nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST, nl.CTA_PROTO_DST_PORT)
	return attribute
}
