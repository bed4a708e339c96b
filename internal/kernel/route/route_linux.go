package route

import (
	"net/netip"

	"github.com/vishvananda/netlink"
)

// Lookup returns nil if a packet to destination has a way out, and otherwise the
// errno that a connect would get. It needs no privilege, and sends nothing.
func Lookup(destination netip.Addr) error {
	_, err := netlink.RouteGet(destination.AsSlice())
	return err
}
