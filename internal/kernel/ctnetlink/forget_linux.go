package ctnetlink

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Forget is [Conn.Delete] for a TCP connection. A probe with a long period calls it
// on every run, so it has a socket of its own, at a fraction of the library's cost.
func (c *Conn) Forget(source, destination netip.AddrPort) (found bool, err error) {
	tuple := TCP(source, destination)
	if _, err = tuple.flow(); err == nil { // a deletion without a tuple would flush the table
		err = c.sendPlain(newRequest(nl.IPCTNL_MSG_CT_DELETE, 0, tuple).Serialize())
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return false, fmt.Errorf("forget %s to %s: %w", source, destination, err)
	}
	return err == nil, nil
}

// sendPlain asks for no acknowledgement. The kernel has acted once the request is sent, and has answered only if it failed.
func (c *Conn) sendPlain(request []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	if _, err := unix.Write(c.plain, request); err != nil {
		return os.NewSyscallError("write", err)
	}
	var answer [unix.SizeofNlMsghdr + 4]byte // the rest, which quotes the request, is cut off
	if _, err := unix.Read(c.plain, answer[:]); errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil {
		return os.NewSyscallError("read", err)
	}
	return unix.Errno(-int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])))
}

func openPlain() (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	return fd, os.NewSyscallError("socket", err)
}
