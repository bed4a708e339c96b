package testlab

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
)

// The addresses of a [Pair], from the ranges reserved for benchmarks.
const (
	ProberIPv4 = "198.18.0.1"
	ProberIPv6 = "2001:2::1"
	// TargetRangeIPv4 and TargetRangeIPv6 are local to the target, all of them.
	TargetRangeIPv4 = "198.19.0.0/16"
	TargetRangeIPv6 = "2001:2:0:1::/64"
	// Link is the name of the veth on both sides.
	Link = "lab0"

	gatewayIPv4 = "198.18.0.2"
	gatewayIPv6 = "2001:2::2"
	proberMAC   = "02:00:00:00:00:01"
	targetMAC   = "02:00:00:00:00:02"
)

// TargetIPv4 is address i of the target: 198.19.0.1 for 0, and so on up to 65,533.
func TargetIPv4(i int) netip.Addr { return nth(TargetRangeIPv4, i) }

// TargetIPv6 is address i of the target: 2001:2:0:1::1 for 0, and so on.
func TargetIPv6(i int) netip.Addr { return nth(TargetRangeIPv6, i) }

func nth(prefix string, i int) netip.Addr {
	b := netip.MustParsePrefix(prefix).Addr().As16()
	b[14], b[15] = byte((i+1)>>8), byte(i+1)
	return netip.AddrFrom16(b).Unmap()
}

// Pair is two namespaces joined by a veth, as the package comment draws them.
// The prober has no other route, so nothing can leave the lab.
type Pair struct {
	Prober, Target *Namespace
}

// NewPair builds a pair. After [Isolate], the prober is the test's own namespace.
func NewPair(t testing.TB) *Pair {
	t.Helper()
	p := &Pair{Target: NewNamespace(t)}
	if isolated() {
		p.Prober = Current(t)
	} else {
		p.Prober = NewNamespace(t)
	}
	p.Prober.ip(t, fmt.Sprintf("link add %s address %s type veth peer name %[1]s address %[3]s netns %s",
		Link, proberMAC, targetMAC, p.Target.Name))
	if isolated() {
		// A deleted namespace takes its veth along too late for the next pair.
		t.Cleanup(func() { p.Prober.ip(t, "link delete "+Link) })
	}
	sides := []*Namespace{p.Prober, p.Target}
	for _, side := range sides {
		side.ip(t, "link set "+Link+" up")
	}
	for _, side := range sides {
		Eventually(t, "the veth to come up", func() bool {
			return strings.Contains(side.Run(t, "ip", "link", "show", Link), "state UP")
		})
	}
	p.address(t, ProberIPv4, gatewayIPv4, "/30", TargetRangeIPv4)
	if _, err := os.Stat("/proc/sys/net/ipv6"); err == nil {
		p.address(t, ProberIPv6, gatewayIPv6, "/64 nodad", TargetRangeIPv6)
	}
	p.Prober.TrackConnections(t)
	return p
}

// address sets up one family. Neighbours are fixed so that no first packet waits for them.
func (p *Pair) address(t testing.TB, prober, gateway, suffix, targets string) {
	t.Helper()
	p.Target.ip(t,
		"address add "+gateway+suffix+" dev "+Link,
		"neighbour replace "+prober+" lladdr "+proberMAC+" dev "+Link,
		"route add local "+targets+" dev lo")
	p.Prober.ip(t,
		"address add "+prober+suffix+" dev "+Link,
		"neighbour replace "+gateway+" lladdr "+targetMAC+" dev "+Link,
		"route add "+targets+" via "+gateway)
}

func (n *Namespace) ip(t testing.TB, commands ...string) {
	t.Helper()
	for _, command := range commands {
		n.Run(t, "ip", strings.Fields(command)...)
	}
}

// TrackConnections switches conntrack on, as any stateful firewall rule does.
func (n *Namespace) TrackConnections(t testing.TB) {
	t.Helper()
	n.Nft(t, `table inet lab_conntrack {
		chain output { type filter hook output priority 0; ct state new accept; }
	}`)
}
