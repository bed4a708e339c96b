package neighbour

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/nlmsg"
)

// From linux/neighbour.h.
const (
	sizeofNdtmsg     = 4
	ndtaStats        = 7
	tableFullsOffset = 80 // of ndts_table_fulls in struct ndt_stats
)

// Overflows counts the entries that the tables have refused.
func Overflows() (total uint64, err error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETNEIGHTBL, unix.NLM_F_DUMP)
	request.AddRawData(make([]byte, sizeofNdtmsg))
	err = nlmsg.Dump(request, unix.NETLINK_ROUTE, func(message []byte) {
		if stats := nlmsg.Attribute(message[min(sizeofNdtmsg, len(message)):], ndtaStats); len(stats) >= tableFullsOffset+8 {
			total += binary.NativeEndian.Uint64(stats[tableFullsOffset:])
		}
	})
	return total, err
}

// Missing reports that the next hop towards destination is known to have no entry.
func Missing(destination netip.Addr) bool {
	routes, err := netlink.RouteGet(destination.AsSlice())
	if err != nil || len(routes) == 0 || routes[0].Type == unix.RTN_LOCAL {
		return false
	}
	hop := destination
	if gateway, ok := netip.AddrFromSlice(routes[0].Gw); ok {
		hop = gateway.Unmap()
	}
	request := nl.NewNetlinkRequest(unix.RTM_GETNEIGH, 0)
	request.AddData(&netlink.Ndmsg{Family: uint8(nl.GetIPFamily(hop.AsSlice())), Index: uint32(routes[0].LinkIndex)})
	request.AddData(nl.NewRtAttr(unix.NDA_DST, hop.AsSlice()))
	_, err = request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNEIGH)
	return errors.Is(err, unix.ENOENT)
}
