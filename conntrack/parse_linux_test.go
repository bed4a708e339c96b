package conntrack

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func FuzzNetlinkMessages(f *testing.F) {
	tuple := nl.NewRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_ORIG, nil)
	tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil).AddRtAttr(nl.CTA_IP_V4_SRC, []byte{127, 0, 0, 1})
	transport := tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	transport.AddRtAttr(nl.CTA_PROTO_NUM, []byte{unix.IPPROTO_TCP})
	transport.AddRtAttr(nl.CTA_PROTO_SRC_PORT, []byte{1, 2})
	entry := append([]byte{unix.AF_INET, 0, 0, 0}, tuple.Serialize()...)
	if source, ok := parseTCPSource(entry); !ok || source != netip.MustParseAddrPort("127.0.0.1:258") {
		f.Fatalf("the seed starts at %s, %t", source, ok)
	}
	f.Add(entry)
	f.Fuzz(func(t *testing.T, message []byte) {
		if source, ok := parseTCPSource(message); ok && !source.IsValid() {
			t.Error("an entry without an address was accepted")
		}
		if state, _ := parseState(message); stateNames[state] == "" {
			t.Error("a state has no name")
		}
		if socket, ok := parseSocket(message); ok && !socket.Peer.IsValid() {
			t.Error("a socket without an address was accepted")
		}
	})
}

func FuzzEphemeralPorts(f *testing.F) {
	f.Add("32768\t60999\n", "\n")
	f.Add("1024\t65535\n", "22,65000-65535\n")
	f.Fuzz(func(t *testing.T, portRange, reserved string) {
		ports, err := parseEphemeralPorts(portRange, reserved)
		if err == nil && ports.usable.count() > uint64(ports.bounds[1]-ports.bounds[0])+1 {
			t.Errorf("%d ports are usable in %v", ports.usable.count(), ports.bounds)
		}
	})
}
