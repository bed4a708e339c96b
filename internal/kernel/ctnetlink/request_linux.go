package ctnetlink

import (
	"encoding/binary"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A request is one netlink message. The libraries make 500 bytes of garbage for each,
// and a probe with a long period has an entry deleted after every run.
type request []byte

// newRequest builds in room, which must be empty, if that is large enough.
func newRequest(room []byte, kind, flags uint16, tuple Tuple) request {
	family := uint8(unix.AF_INET6)
	if tuple.Source.Addr().Unmap().Is4() {
		family = unix.AF_INET
	}
	r := append(room, make([]byte, unix.SizeofNlMsghdr)...)
	binary.NativeEndian.PutUint16(r[4:], unix.NFNL_SUBSYS_CTNETLINK<<8|kind)
	binary.NativeEndian.PutUint16(r[6:], unix.NLM_F_REQUEST|flags)
	return request(append(r, family, nl.NFNETLINK_V0, 0, 0)).withTuple(nl.CTA_TUPLE_ORIG, tuple)
}

// with adds an attribute.
func (r request) with(kind uint16, value []byte) request {
	r = binary.NativeEndian.AppendUint16(r, uint16(unix.NLA_HDRLEN+len(value)))
	r = append(binary.NativeEndian.AppendUint16(r, kind), value...)
	for len(r)%unix.NLA_ALIGNTO != 0 {
		r = append(r, 0)
	}
	binary.NativeEndian.PutUint32(r, uint32(len(r)))
	return r
}

// nestedFrom makes the attribute at start hold all that follow it.
func (r request) nestedFrom(start int) request {
	binary.NativeEndian.PutUint16(r[start:], uint16(len(r)-start))
	return r
}

func (r request) withTuple(kind uint16, tuple Tuple) request {
	whole := len(r)
	r = r.with(unix.NLA_F_NESTED|kind, nil)
	addresses := len(r)
	r = r.with(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil).
		withAddress(nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC, tuple.Source.Addr()).
		withAddress(nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST, tuple.Destination.Addr()).nestedFrom(addresses)
	transport := len(r)
	return r.with(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil).with(nl.CTA_PROTO_NUM, []byte{tuple.Protocol}).
		withPort(nl.CTA_PROTO_SRC_PORT, tuple.Source.Port()).
		withPort(nl.CTA_PROTO_DST_PORT, tuple.Destination.Port()).nestedFrom(transport).nestedFrom(whole)
}

func (r request) withAddress(ipv4, ipv6 uint16, address netip.Addr) request {
	raw := address.As16()
	if address.Unmap().Is4() {
		return r.with(ipv4, raw[12:])
	}
	return r.with(ipv6, raw[:])
}

func (r request) withPort(kind, port uint16) request {
	return r.with(kind, []byte{byte(port >> 8), byte(port)})
}
