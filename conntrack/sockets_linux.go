package conntrack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/bpf"
)

// Masks of TCP states for sock_diag.
const (
	hashedStates = 1<<(unix.BPF_TCP_CLOSING+1) - 1
	// boundStates is sockets with a port and no peer. Old kernels list none.
	boundStates = 1 << 13 // TCP_BOUND_INACTIVE
)

// timeWaitTimer is the idiag_timer of a closed socket that waits to be freed.
const timeWaitTimer = 3

// listSockets streams the TCP sockets in the given states from sock_diag, which
// needs no privilege.
func listSockets(states uint32, visit func(bpf.Socket)) error {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		query := make([]byte, 56) // struct inet_diag_req_v2
		query[0], query[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(query[4:], states)
		request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		request.AddRawData(query)
		err := dump(request, unix.NETLINK_SOCK_DIAG, func(message []byte) {
			if socket, ok := parseSocket(message); ok {
				visit(socket)
			}
		})
		if err != nil {
			return fmt.Errorf("sock_diag: %w", err)
		}
	}
	return nil
}

// parseSocket reads the start of a struct inet_diag_msg.
func parseSocket(message []byte) (bpf.Socket, bool) {
	if len(message) < 56 {
		return bpf.Socket{}, false
	}
	peer := netip.AddrFrom16([16]byte(message[24:40])).Unmap()
	if message[0] == unix.AF_INET {
		peer = netip.AddrFrom4([4]byte(message[24:28]))
	}
	return bpf.Socket{
		State:     message[1],
		Expiring:  message[2] == timeWaitTimer,
		Left:      time.Duration(binary.NativeEndian.Uint32(message[52:])) * time.Millisecond,
		LocalPort: binary.BigEndian.Uint16(message[4:]),
		Peer:      netip.AddrPortFrom(peer, binary.BigEndian.Uint16(message[6:])),
	}, true
}

// dump streams a netlink dump over a socket of its own.
func dump(request *nl.NetlinkRequest, protocol int, visit func([]byte)) error {
	err := request.ExecuteIter(protocol, 0, func(message []byte) bool {
		visit(message)
		return true
	})
	if errors.Is(err, nl.ErrDumpInterrupted) {
		return nil // a busy table always changes under its reader
	}
	return err
}
