package acceptance

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// The network of a pathLab is
//
//	node ---veth--- gateway ---veth--- servers, which has all of serverRange
//
// Each path has a port and eight addresses of its own, one for each backend.
const serverRange = "198.18.128.0/17"

// backend is the last three bits of an address, which say what a SYN to it meets.
type backend int

const (
	noNAT backend = iota // the probed address itself, which serves
	serving
	servingToo
	resetting
	dropping
	rejecting
)

func (b backend) String() string {
	return [...]string{"none", "serving", "serving too", "resetting", "dropping", "rejecting"}[b]
}

// The verdicts of a firewall.
const (
	byDrop  = "drop"
	byReset = "reject with tcp reset"
	byICMP  = "reject"
)

// The packets that a hop can lose.
const (
	lostResets = "tcp flags & rst == rst"
	lostFINs   = "tcp flags & fin == fin"
	lostCloses = "tcp flags & (fin | rst) != 0"
	lostAny    = "numgen random mod 3 == 0"
)

// hop is what the node or the gateway does to one path. The zero value lets all through.
type hop struct {
	nat backend
	// firewall stands behind `ct state established accept`.
	firewall string
	// route is a type of `ip route`, such as blackhole.
	route string
	// loses is what goes missing on the way to the server, before the hop's conntrack sees it.
	loses string
}

func (h hop) String() string {
	return fmt.Sprintf("{nat: %v, firewall: %q, route: %q, loses: %q}", h.nat, h.firewall, h.route, h.loses)
}

// pathState is all that can change on a path.
type pathState struct {
	node, gateway hop
	closes        closeStyle
	down          bool
}

func (s pathState) String() string {
	return fmt.Sprintf("node %v, gateway %v, server {closes: %q, down: %v}", s.node, s.gateway, s.closes, s.down)
}

func (s pathState) isOpen() bool {
	blocked := s.node.firewall + s.node.route + s.gateway.firewall + s.gateway.route
	return blocked == "" && !s.down && cmp.Or(s.gateway.nat, s.node.nat) <= servingToo
}

func (s pathState) isLeftToChance() bool {
	return s.node.loses == lostAny || s.gateway.loses == lostAny
}

func (p *probedPath) port() uint16 { return uint16(8000 + p.index) }

func (p *probedPath) backend(b backend) netip.Addr {
	offset := 8*p.index + int(b)
	return netip.AddrFrom4([4]byte{198, 18, byte(128 + offset>>8), byte(offset)})
}

// relayedIP is the one address that the relay probes. No path's route covers it.
var relayedIP = netip.MustParseAddr("198.18.255.248")

func (p *probedPath) destination() netip.AddrPort {
	if p.asker == byRelay {
		return netip.AddrPortFrom(relayedIP, p.port())
	}
	return netip.AddrPortFrom(p.backend(noNAT), p.port())
}

func (lab *pathLab) batch(t testing.TB, where *testlab.Namespace, commands string) {
	t.Helper()
	if commands != "" {
		where.Run(t, "ip", "-batch", writeFile(t, lab.dir, "commands", commands))
	}
}

func (lab *pathLab) buildNetwork(t testing.TB) {
	t.Helper()
	node, gateway, servers := lab.Prober, lab.Target, lab.servers
	lab.batch(t, gateway, `link add far0 address 02:00:00:00:01:01 type veth peer name far0 address 02:00:00:00:01:02 netns `+servers.Name+`
		address add 198.18.2.1/30 dev far0
		link set far0 up
		route add `+serverRange+` via 198.18.2.2`)
	lab.batch(t, servers, `address add 198.18.2.2/30 dev far0
		link set far0 up
		neighbour replace 198.18.2.1 lladdr 02:00:00:00:01:01 dev far0
		route add local `+serverRange+` dev lo
		route add 198.18.0.0/30 via 198.18.2.1`)
	for _, side := range []*testlab.Namespace{gateway, servers} {
		side.Sysctl(t, "net.ipv4.icmp_ratemask", "0")
		testlab.Eventually(t, "the second veth to come up", func() bool {
			return strings.Contains(side.Run(t, "ip", "link", "show", "far0"), "state UP")
		})
	}
	lab.batch(t, gateway, "neighbour replace 198.18.2.2 lladdr 02:00:00:00:01:02 dev far0")
	gateway.Sysctl(t, "net.ipv4.ip_forward", "1")
	lab.batch(t, node, "route add "+serverRange+" via 198.18.0.2")

	const chains = `table ip path {
		chain lose { type filter hook %s priority -300; }
		chain translate { type nat hook %[1]s priority -100; }
		chain guard { type filter hook %s priority 0; ct state established accept; jump firewall; }
		chain firewall {}
	}`
	node.Nft(t, fmt.Sprintf(chains, "output", "output"))
	gateway.Nft(t, fmt.Sprintf(chains, "prerouting", "forward"))
	servers.Nft(t, fmt.Sprintf(`table ip backends { chain input { type filter hook input priority 0
		meta l4proto tcp ip daddr %s jump backend; }
	chain backend {
		meta l4proto tcp ip daddr & 0.0.0.7 == 0.0.0.%d reject with tcp reset
		ip daddr & 0.0.0.7 == 0.0.0.%d drop
		ip daddr & 0.0.0.7 == 0.0.0.%d reject
	}; }`, serverRange, resetting, dropping, rejecting))

	// The relay dials from the mesh's loopback address, which has to get off the node here.
	node.Sysctl(t, "net.ipv4.conf.all.route_localnet", "1")
	node.Nft(t, `table ip relay { chain out { type nat hook postrouting priority 100; ip saddr 127.0.0.6 oifname != lo masquerade; }; }`)
}

// change gives paths new states, side by side.
func (lab *pathLab) change(t testing.TB, states map[*probedPath]pathState) {
	t.Helper()
	for where, of := range map[*testlab.Namespace]func(pathState) hop{
		lab.Prober: func(s pathState) hop { return s.node },
		lab.Target: func(s pathState) hop { return s.gateway },
	} {
		var rules, routes strings.Builder
		rules.WriteString("flush chain ip path lose; flush chain ip path translate; flush chain ip path firewall\n")
		for _, p := range lab.paths {
			was, now := of(p.state), of(p.state)
			if state, changes := states[p]; changes {
				now = of(state)
			}
			rules.WriteString(p.rules(now))
			if now.route != was.route && now.route == "" {
				fmt.Fprintf(&routes, "route delete %v/29\n", p.backend(noNAT))
			} else if now.route != was.route {
				fmt.Fprintf(&routes, "route replace %s %v/29\n", now.route, p.backend(noNAT))
			}
		}
		where.Nft(t, rules.String())
		lab.batch(t, where, routes.String())
	}
	for p, state := range states {
		p.server.set(t, lab, p, state)
		p.state, p.changedAt = state, time.Now()
		p.history = append(p.history[max(0, len(p.history)-4):], p.changedAt.Format("15:04:05.000 ")+state.String())
	}
}

func (p *probedPath) rules(h hop) (rules string) {
	add := func(chain, rule string) {
		rules += fmt.Sprintf("add rule ip path %s ip daddr %s tcp dport %d %s\n", chain, serverRange, p.port(), rule)
	}
	if h.nat != noNAT {
		add("translate", "dnat to "+p.backend(h.nat).String())
	}
	if h.firewall != "" {
		add("firewall", h.firewall)
	}
	if h.loses != "" {
		add("lose", h.loses+" drop")
	}
	return rules
}
