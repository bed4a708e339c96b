package acceptance

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestPacketsReachEveryKindOfLink(t *testing.T) {
	t.Parallel()
	lab := nginxLab(t) // whose targets are behind a gateway
	addresses, targets := []string{target(0), target6(0)}, []*testlab.Namespace{lab.Target}
	var bridged vethPod
	for i, bridge := range []string{"", "", "br0"} {
		bridged = newVethPod(t, i)
		bridged.plug(t, lab.Prober, bridge)
		addresses, targets = append(addresses, bridged.addresses()...), append(targets, bridged.Namespace)
	}
	if _, err := os.Stat("/proc/sys/net/bridge"); err == nil {
		ipBatch(t, lab.Prober, "link set br0 type bridge nf_call_iptables 1 nf_call_ip6tables 1")
	}
	probes := everyScheme(addresses...)
	d := runOnPackets(t, lab.Prober, probes...)
	d.awaitCarried(t, probes...)
	d.awaitBypass(t, lab.Prober, targets...)

	// The bridge's own conntrack comes before its link, so replies must be taken at the port.
	replies := lab.Prober.Count(t, "prerouting", "tcp sport 80 tcp flags == syn|ack")
	testlab.Eventually(t, "replies to stay out of the node's netfilter", func() bool {
		before := replies.Packets(t)
		d.awaitRuns(t, 10)
		return replies.Packets(t)-before < 9
	})
	d.expectAllPassed(t)
}

func TestAProbeChoosesItsEngine(t *testing.T) {
	t.Parallel()
	for flag, other := range map[string]string{"socket": "packet", "packet": "socket"} {
		lab := nginxLab(t)
		byEngine := map[string]probe{flag: steady("usual", "http://"+target(0)), other: steady("own", "http://"+target(1))}
		own := byEngine[other]
		own.more = []string{"engine: " + other}
		d := startDaemon(t, lab.Prober, launch{args: []string{"--engine", flag, "-f", probeFile(t, byEngine[flag], own)}})
		d.awaitCarried(t, byEngine["packet"])
		stack := map[string]*testlab.Counter{}
		for i, engine := range []string{flag, other} {
			stack[engine] = lab.Prober.Count(t, "output", "tcp flags == syn ip daddr "+testlab.TargetIPv4(i).String())
		}
		d.awaitRuns(t, 20)
		if packets, sockets := stack["packet"].Packets(t), stack["socket"].Packets(t); packets > 10 || sockets < 19 {
			t.Errorf("--engine %s: in 20 runs the stack sent %d SYNs for the engine's probe, and %d for the other", flag, packets, sockets)
		}
		if p := d.probe(t, byEngine["socket"].name); p.Engine != "socket" || p.EngineNote != "" {
			t.Errorf("--engine %s: %+v", flag, p)
		}
		d.stop(t)
	}
}

// withLabHosts gives a command an /etc/hosts of its own, in which one.test has one address and two.test has two.
func withLabHosts(t testing.TB) func(*exec.Cmd) {
	t.Helper()
	first, second := testlab.TargetIPv4(0).String(), testlab.TargetIPv4(1).String()
	hosts, unshare := writeFile(t, publicDir(t), "hosts", first+" one.test two.test\n"+second+" two.test\n"), testlab.NeedProgram(t, "unshare")
	return func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = unshare, slices.Concat([]string{unshare, "--mount", "--propagation=private", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts}, cmd.Args)
	}
}

func TestPacketsToAHostName(t *testing.T) {
	t.Parallel()
	lab := nginxLab(t)
	one := everyScheme("one.test:80")
	d := startDaemon(t, lab.Prober, launch{
		args: []string{"--engine", "packet", "-f", probeFile(t, append(one, steady("two", "http://two.test"))...)}, prepare: withLabHosts(t),
	})
	d.awaitCarried(t, one...)
	d.awaitOnSockets(t, "two", "several addresses")
	d.expectAllPassed(t)
}

func TestCheckUsesASocketAndThenPackets(t *testing.T) {
	t.Parallel()
	lab := nginxLab(t)
	stack, arrived := countSYNs(t, lab.Prober, "output"), countSYNs(t, lab.Target, "input")
	for _, p := range everyScheme(target(0), target6(0), "one.test:80") {
		before := arrived.Packets(t) - stack.Packets(t)
		out := expectExit(t, lab.Prober, 0, launch{args: []string{"check", "--engine", "packet", "--timeout", "20s", p.url}, prepare: withLabHosts(t)}).Stdout()
		if bypassed := arrived.Packets(t) - stack.Packets(t) - before; bypassed != 1 || !strings.Contains(out, "engine: packet\n") {
			t.Errorf("%s: %d SYNs went past the stack, want 1:\n%s", p.url, bypassed, out)
		}
	}
	expectExit(t, lab.Prober, 1, launch{args: []string{"check", "--engine", "packet", "http://" + target(0) + "/fail"}})
}

func TestPacketsFollowTheNodesTables(t *testing.T) {
	t.Parallel()
	node, first, second := testlab.NewNamespace(t), newVethPod(t, 0), newVethPod(t, 1)
	route := func(pod vethPod) {
		ipBatch(t, node, "route replace %s via %v\nroute replace %s via %v", testlab.TargetRangeIPv4, pod.ipv4(2), testlab.TargetRangeIPv6, pod.ipv6(2))
	}
	for _, pod := range []vethPod{first, second} {
		pod.plug(t, node, "")
		ipBatch(t, pod.Namespace, "route add local %s dev lo\nroute add local %s dev lo", testlab.TargetRangeIPv4, testlab.TargetRangeIPv6)
	}
	route(first)
	probes := everyScheme(target(0), target6(0))
	d := runOnPackets(t, node, probes...)
	d.awaitBypass(t, node, first.Namespace)

	t.Log("the route changes, while the old way still answers")
	route(second)
	stale := countSYNs(t, first.Namespace, "input")
	d.awaitBypass(t, node, second.Namespace)
	if n := stale.Packets(t); n > 40*len(probes) {
		t.Errorf("%d SYNs took the old route, as if only cross-checks had found the new one", n)
	}

	t.Log("the neighbour announces another MAC")
	second.Sysctl(t, "net.ipv4.conf.eth0.arp_notify", "1")
	second.Sysctl(t, "net.ipv6.conf.eth0.ndisc_notify", "1")
	ipBatch(t, second.Namespace, "link set eth0 address 02:00:00:00:07:07")
	d.awaitBypass(t, node, second.Namespace)

	t.Log("a link is deleted, and made again with its old index")
	route(first)
	d.awaitBypass(t, node, first.Namespace)
	d.expectAllPassed(t)
	ipBatch(t, node, "link delete %s", first.link())
	first.plug(t, node, "")
	route(first)
	d.awaitBypass(t, node, first.Namespace)
	d.awaitCarried(t, probes...)

	t.Log("a blackhole")
	ipBatch(t, node, "route add blackhole %v\nroute add blackhole %v", testlab.TargetIPv4(0), testlab.TargetIPv6(0))
	for _, before := range d.probes(t) {
		p := d.await(t, before.Name, "find no route", func(p probeStatus) bool { return p.Last.Reason == "no_route" })
		// Two cross-checks are 200 runs apart.
		if p.Counts.Success-before.Counts.Success > 80 || p.Engine != "socket" || p.Counts.Failure > 0 {
			t.Errorf("want it noticed before a cross-check, and no failure so far: %+v, after %+v", p, before.Counts)
		}
	}
	ipBatch(t, node, "route delete %v\nroute delete %v", testlab.TargetIPv4(0), testlab.TargetIPv6(0))
	d.awaitCarried(t, probes...)
}
