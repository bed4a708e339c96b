package ctnetlink

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func FuzzParse(f *testing.F) {
	tuple := nl.NewRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_ORIG, nil)
	tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil).AddRtAttr(nl.CTA_IP_V4_SRC, []byte{127, 0, 0, 1})
	transport := tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	transport.AddRtAttr(nl.CTA_PROTO_NUM, []byte{unix.IPPROTO_TCP})
	transport.AddRtAttr(nl.CTA_PROTO_SRC_PORT, []byte{1, 2})
	seed := append([]byte{unix.AF_INET, 0, 0, 0}, tuple.Serialize()...)
	if entry := parse(seed); entry.Protocol != unix.IPPROTO_TCP || entry.Source != netip.MustParseAddrPort("127.0.0.1:258") {
		f.Fatalf("the seed is %+v", entry)
	}
	if allocations := testing.AllocsPerRun(10, func() { parse(seed) }); allocations > 0 {
		f.Errorf("%v allocations for an entry", allocations)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, message []byte) {
		if entry := parse(message); entry.Source.IsValid() && len(message) < 20 {
			t.Errorf("%d bytes gave the address %s", len(message), entry.Source)
		}
	})
}
