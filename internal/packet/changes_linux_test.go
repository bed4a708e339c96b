package packet

import (
	"net/netip"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func TestOnlyChangesThatCanMoveAProbeMatter(t *testing.T) {
	for text, want := range map[string]bool{"fe80::1": false, "ff00::": false, "2001:2::": true, "169.254.1.1": true, "198.19.0.0": true} {
		addr := netip.MustParseAddr(text).AsSlice()
		for kind, data := range map[uint16][]byte{
			unix.RTM_NEWADDR:  append(make([]byte, unix.SizeofIfAddrmsg), nl.NewRtAttr(unix.IFA_ADDRESS, addr).Serialize()...),
			unix.RTM_DELROUTE: append(make([]byte, unix.SizeofRtMsg), nl.NewRtAttr(unix.RTA_DST, addr).Serialize()...),
		} {
			if got := new(changes).matters(syscall.NetlinkMessage{Header: syscall.NlMsghdr{Type: kind}, Data: data}); got != want {
				t.Errorf("message %d about %s: got %t", kind, text, got)
			}
		}
	}
	defaultRoute := syscall.NetlinkMessage{Header: syscall.NlMsghdr{Type: unix.RTM_NEWROUTE}, Data: make([]byte, unix.SizeofRtMsg)}
	if !new(changes).matters(defaultRoute) {
		t.Error("a default route was passed over")
	}
}
