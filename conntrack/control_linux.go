package conntrack

import (
	"net/netip"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
)

// Forget deletes the conntrack entry of the TCP connection from source to
// destination, as dialled before any NAT, and reports whether there was one. It
// never waits for a census. It needs CAP_NET_ADMIN, and sees zone 0 only.
func (m *Monitor) Forget(source, destination netip.AddrPort) (found bool, err error) {
	return m.control.Delete(ctnetlink.TCP(source, destination))
}

// Drops returns the packets that conntrack has dropped in this namespace for
// want of an entry: those that a full table refused, and the few that lost a
// race for one tuple. The count starts with the namespace and never falls. Drops
// never waits for a census. It needs CAP_NET_ADMIN.
func (m *Monitor) Drops() (uint64, error) { return m.control.Drops() }
