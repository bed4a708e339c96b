// Package nlmsg streams netlink dumps. The libraries gather a dump whole, and a
// full conntrack table would not fit in the daemon's memory that way.
package nlmsg

import (
	"encoding/binary"
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Dump sends a request over a socket of its own, and visits each message of the reply.
func Dump(request *nl.NetlinkRequest, protocol int, visit func([]byte)) error {
	err := request.ExecuteIter(protocol, 0, func(message []byte) bool {
		visit(message)
		return true
	})
	if errors.Is(err, nl.ErrDumpInterrupted) {
		return nil // a busy table always changes under its reader
	}
	return err
}

// Attribute returns the payload at a path of nested attribute types, or nil. It does not allocate.
func Attribute(attributes []byte, path ...uint16) []byte {
	for _, kind := range path {
		attributes = find(attributes, kind)
	}
	return attributes
}

func find(attributes []byte, kind uint16) []byte {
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
