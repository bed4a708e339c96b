package sockdiag

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/nlmsg"
)

// States is a set of TCP states.
type States uint32

// The sets that callers ask for.
const (
	Listening States = 1 << unix.BPF_TCP_LISTEN
	// Hashed is every socket that listens or has a peer.
	Hashed States = 1<<(unix.BPF_TCP_CLOSING+1) - 1
	// Bound is sockets with a port and no peer. Old kernels list none.
	Bound States = 1 << 13 // TCP_BOUND_INACTIVE
)

// Socket is one socket. Its addresses are never IPv4-mapped.
type Socket struct {
	Local, Peer netip.AddrPort
	State       uint8 // the kernel's number, such as unix.BPF_TCP_TIME_WAIT
	// Expiring marks a closed socket that the kernel frees after Left.
	Expiring bool
	Left     time.Duration
	// Queued is how many connections wait for a listener to accept them. It drops SYNs while that is over Backlog.
	Queued, Backlog uint32
	// Cgroup is the id of the cgroup in which it was made, or zero.
	Cgroup uint64
	// Inode is as /proc/PID/fd shows it, or zero if no process has the socket.
	Inode uint32
}

// List streams the TCP sockets in the given states.
func List(states States, visit func(Socket)) error { return list(unix.IPPROTO_TCP, states, visit) }

// ListUDP streams the UDP sockets that have a port.
func ListUDP(visit func(Socket)) error { return list(unix.IPPROTO_UDP, Hashed, visit) }

func list(protocol uint8, states States, visit func(Socket)) error {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		request.AddRawData(newQuery(family, protocol, states))
		err := nlmsg.Dump(request, unix.NETLINK_SOCK_DIAG, func(message []byte) {
			if socket, ok := parse(message); ok {
				visit(socket)
			}
		})
		if err != nil {
			return fmt.Errorf("sock_diag: %w", err)
		}
	}
	return nil
}

// newQuery makes a struct inet_diag_req_v2.
func newQuery(family, protocol uint8, states States) []byte {
	query := make([]byte, 56)
	query[0], query[1] = family, protocol
	binary.NativeEndian.PutUint32(query[4:], uint32(states))
	return query
}

// parse reads a struct inet_diag_msg and its attributes.
func parse(message []byte) (Socket, bool) {
	const size, timeWaitTimer, cgroupAttribute = 72, 3, 21
	if len(message) < size {
		return Socket{}, false
	}
	endpoint := func(address, port []byte) netip.AddrPort {
		ip := netip.AddrFrom16([16]byte(address)).Unmap()
		if message[0] == unix.AF_INET {
			ip = netip.AddrFrom4([4]byte(address))
		}
		return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
	}
	socket := Socket{
		Local:    endpoint(message[8:], message[4:]),
		Peer:     endpoint(message[24:], message[6:]),
		State:    message[1],
		Inode:    binary.NativeEndian.Uint32(message[68:]),
		Expiring: message[2] == timeWaitTimer,
		Left:     time.Duration(binary.NativeEndian.Uint32(message[52:])) * time.Millisecond,
	}
	if socket.State == unix.BPF_TCP_LISTEN {
		socket.Queued, socket.Backlog = binary.NativeEndian.Uint32(message[56:]), binary.NativeEndian.Uint32(message[60:])
	}
	if id := nlmsg.Attribute(message[size:], cgroupAttribute); len(id) == 8 {
		socket.Cgroup = binary.NativeEndian.Uint64(id)
	}
	return socket, true
}

// A Finder looks up single sockets, in microseconds however many there are.
type Finder struct{ conn *netlink.Conn }

// NewFinder returns a finder, which the caller must close.
func NewFinder() (*Finder, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("sock_diag: %w", err)
	}
	return &Finder{conn}, nil
}

// Close frees the finder's socket.
func (f *Finder) Close() error { return f.conn.Close() }

// Find returns the socket that a segment from peer to local would reach, which may be a listener.
func (f *Finder) Find(local, peer netip.AddrPort) (socket Socket, found bool, err error) {
	family := uint8(unix.AF_INET6)
	if peer.Addr().Is4() {
		family = unix.AF_INET
	}
	query := newQuery(family, unix.IPPROTO_TCP, Hashed)
	binary.BigEndian.PutUint16(query[8:], local.Port())
	binary.BigEndian.PutUint16(query[10:], peer.Port())
	copy(query[12:], local.Addr().AsSlice())
	copy(query[28:], peer.Addr().AsSlice())
	binary.NativeEndian.PutUint64(query[48:], 1<<64-1) // any cookie
	replies, err := f.conn.Execute(netlink.Message{Header: netlink.Header{Type: nl.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request}, Data: query})
	if errors.Is(err, unix.ENOENT) {
		return Socket{}, false, nil
	} else if err != nil {
		return Socket{}, false, fmt.Errorf("sock_diag: %w", err)
	}
	for _, reply := range replies {
		socket, found = parse(reply.Data)
	}
	return socket, found, nil
}
