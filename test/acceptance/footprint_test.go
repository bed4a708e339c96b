package acceptance

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

const (
	fleetPeriod = 100 * time.Millisecond
	manyTargets = 1000
	// crowd is the number of containers in the kubelet's own scale test, which has a period of 1 s.
	crowd      = 600
	scarcePort = 40000
	scarce     = 200
)

// fleet is n probes that each run every 100 ms.
func fleet(protocol string, n int, timeout time.Duration, address func(int) string) []probe {
	probes := make([]probe, n)
	for i := range probes {
		probes[i] = probe{name: fmt.Sprint("p", i), url: protocol + "://" + address(i), period: fleetPeriod, timeout: timeout}
	}
	return probes
}

func oneListener(int) string { return target(0) }

func limitEphemeralPorts(t testing.TB, where *testlab.Namespace, n int) {
	t.Helper()
	where.Sysctl(t, "net.ipv4.ip_local_port_range", fmt.Sprint(scarcePort, scarcePort+n-1))
}

// watchFootprint follows the footprint while every probe runs 20 times, all of which must pass.
func watchFootprint(t *testing.T, lab *testlab.Pair, l launch) footprint {
	t.Helper()
	syns := lab.Target.Count(t, "input", synsToPort80)
	d := startDaemon(t, lab.Prober, l)
	var peak footprint
	for range 2 {
		d.awaitRuns(t, 10)
		peak.observe(t, lab)
	}
	if passes, seen := d.expectAllPassed(t), syns.Packets(t); seen < passes {
		t.Errorf("%d passes are claimed, but the target saw only %d connects", passes, seen)
	}
	d.stop(t)
	peak.observe(t, lab)
	return peak
}

func TestFootprintFollowsProbesNotRate(t *testing.T) {
	for _, protocol := range protocols {
		for _, c := range []struct {
			name         string
			probes       int
			address      func(int) string
			unprivileged bool
		}{
			{"IPv4", manyTargets, target, false},
			{"IPv6", 100, target6, false},
			{"unprivileged", 100, target, true},
		} {
			t.Run(protocol+"/"+c.name, func(t *testing.T) {
				file := probeFile(t, fleet(protocol, c.probes, lenient, c.address)...)
				peak := watchFootprint(t, nginxLab(t), launch{args: []string{"-f", file}, unprivileged: c.unprivileged})
				peak.expectBounded(t, protocol, c.probes)
			})
		}
	}
}

// This is the control: the same witnesses do see a footprint that follows the rate.
func TestKernelPortsAndGracefulCloseLeaveAFootprint(t *testing.T) {
	probes := fleet("tcp", 20, lenient, target)
	for i := range probes {
		probes[i].more = []string{"close: graceful"}
	}
	peak := watchFootprint(t, nginxLab(t), launch{args: []string{"-f", probeFile(t, probes...), "--source-ports", "kernel"}})
	if least := 10 * len(probes); peak.entries < least || peak.proberTimeWait < least {
		t.Errorf("footprint %+v, want at least %d entries and TIME_WAIT sockets", peak, least)
	}
}

func TestScarcePortsFailTheKubeletsWayOnly(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			lab := nginxLab(t)
			limitEphemeralPorts(t, lab.Prober, scarce)
			d := runProbes(t, lab.Prober, fleet(protocol, crowd, lenient, oneListener)...)
			d.awaitRuns(t, 10)
			expectKubeletRunsDry(t, lab)
			d.awaitRuns(t, 10) // Now with no ephemeral port left at all.
			d.expectAllPassed(t)
		})
	}
}

// expectKubeletRunsDry runs one round of the crowd's probes the kubelet's way.
func expectKubeletRunsDry(t testing.TB, lab *testlab.Pair) (failures int) {
	t.Helper()
	for range crowd {
		if err := kubeletProbe(lab.Prober, target(0)); errors.Is(err, syscall.EADDRNOTAVAIL) {
			failures++
		}
	}
	if failures == 0 || failures == crowd {
		t.Errorf("%d of %d probes found no port the kubelet's way, want some but not all", failures, crowd)
	}
	return failures
}

func TestSourcePortsStayInTheDeclaredBlock(t *testing.T) {
	t.Parallel()
	lab := nginxLab(t)
	inside := lab.Target.Count(t, "input", synsToPort80+" tcp sport 62000-62063")
	outside := lab.Target.Count(t, "input", synsToPort80+" tcp sport != 62000-62063")
	file := probeFile(t, steady("tcp", "tcp://"+target(0)), steady("http", "http://"+target6(0)))
	d := startDaemon(t, lab.Prober, launch{args: []string{"-f", file}, env: []string{"NOLINGER_SOURCE_PORTS=62000-62063"}})
	d.awaitRuns(t, 20)
	passes := d.expectAllPassed(t)
	if in, out := inside.Packets(t), outside.Packets(t); in < passes || out != 0 {
		t.Errorf("%d passes, with %d connects from inside the block and %d from outside", passes, in, out)
	}
}
