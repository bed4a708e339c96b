package node

import (
	"github.com/nolinger/nolinger/bpf"
	"github.com/nolinger/nolinger/internal/kernel/sockdiag"
)

// listSockets gives sock_diag's sockets in the form of the eBPF census.
func listSockets(states sockdiag.States, visit func(bpf.Socket)) error {
	return sockdiag.List(states, func(s sockdiag.Socket) {
		visit(bpf.Socket{Peer: s.Peer, LocalPort: s.Local.Port(), State: s.State, Expiring: s.Expiring, Left: s.Left})
	})
}
