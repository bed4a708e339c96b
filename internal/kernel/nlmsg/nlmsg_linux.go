package nlmsg

import (
	"encoding/binary"
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Dump sends a request over a socket of its own, and visits each message of the
// reply, which is valid only meanwhile. It makes no garbage per message: the
// benchmark would charge collecting that to the prober with the most sockets.
func Dump(request *nl.NetlinkRequest, protocol int, visit func([]byte)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, request.Serialize()); err != nil {
		return err
	}
	for buffer := make([]byte, nl.RECEIVE_BUFFER_SIZE); ; {
		n, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		for rest := buffer[:n]; len(rest) >= unix.NLMSG_HDRLEN; {
			size := int(binary.NativeEndian.Uint32(rest))
			body := rest[unix.NLMSG_HDRLEN:size]
			if kind := binary.NativeEndian.Uint16(rest[4:]); kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
				if errno := -int32(binary.NativeEndian.Uint32(body)); errno != 0 {
					return unix.Errno(errno)
				}
				return nil
			}
			visit(body)
			rest = rest[min((size+3)&^3, len(rest)):]
		}
	}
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
