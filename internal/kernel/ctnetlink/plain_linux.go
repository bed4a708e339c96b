package ctnetlink

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/ti-mo/conntrack"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/nlmsg"
)

// Probes make these requests all the time, so they have a socket of their own, at a fraction of the library's cost.

// Forget is [Conn.Delete] for a TCP connection.
func (c *Conn) Forget(source, destination netip.AddrPort) (found bool, err error) {
	var answer [unix.SizeofNlMsghdr + 4]byte // the rest of an error, which quotes the request, is cut off
	return c.askPlain("forget", nl.IPCTNL_MSG_CT_DELETE, TCP(source, destination), answer[:])
}

// IsTranslated reports whether an entry has NAT of either end. It is an error if there is none.
func (c *Conn) IsTranslated(tuple Tuple) (translated bool, err error) {
	var answer [512]byte // the status comes early
	if found, err := c.askPlain("read", nl.IPCTNL_MSG_CT_GET, tuple, answer[:]); !found {
		return false, cmp.Or(err, error(unix.ENOENT))
	}
	status := nlmsg.Attribute(answer[unix.SizeofNlMsghdr+nl.SizeofNfgenmsg:], nl.CTA_STATUS)
	return len(status) == 4 && conntrack.Status(binary.BigEndian.Uint32(status))&conntrack.StatusNATMask != 0, nil
}

func (c *Conn) askPlain(verb string, kind uint16, tuple Tuple, answer []byte) (found bool, err error) {
	if _, err = tuple.flow(); err == nil { // a deletion without a tuple would flush the table
		var room [128]byte
		err = c.sendPlain(newRequest(room[:0], kind, 0, tuple), answer)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return false, fmt.Errorf("%s %s to %s: %w", verb, tuple.Source, tuple.Destination, err)
	}
	return err == nil, nil
}

// sendPlain asks for no acknowledgement. The kernel has acted once the request is sent, and has answered only if it has something to say.
func (c *Conn) sendPlain(request, answer []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	if _, err := unix.Write(c.plain, request); err != nil {
		return os.NewSyscallError("write", err)
	}
	if _, err := unix.Read(c.plain, answer); errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil || binary.NativeEndian.Uint16(answer[4:]) != unix.NLMSG_ERROR {
		return os.NewSyscallError("read", err)
	}
	return unix.Errno(-int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])))
}

func openPlain() (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	return fd, os.NewSyscallError("socket", err)
}
