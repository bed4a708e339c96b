package acceptance

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// Reusing a port must never cause a failure, delay a recovery, or fake a pass.

func TestLostResetsCauseNoFailure(t *testing.T) {
	for _, c := range []struct {
		name, protocol, close string
		address               func(int) string
	}{
		{"tcp", "tcp", "abort", target},
		{"silent", "tcp", "silent", target},
		{"http", "http", "abort", target},
		{"one listener", "tcp", "abort", oneListener},
	} {
		t.Run(c.name, func(t *testing.T) {
			lab := nginxLab(t)
			lab.Target.Nft(t, `table inet lossy {
				counter lost {}
				chain input {
					type filter hook input priority 0
					tcp flags & rst == rst numgen random mod 10 == 0 counter name "lost" drop
				}
			}`)
			// The default timeout ends before a SYN is sent again, which would hide a stuck port.
			probes := fleet(c.protocol, 250, 0, c.address)
			for i := range probes {
				probes[i].period, probes[i].more = 50*time.Millisecond, []string{"close: " + c.close}
			}
			d := runProbes(t, lab.Prober, probes...)
			d.awaitRuns(t, 20)
			passes := d.expectAllPassed(t)
			if lost := lab.Target.NamedCounter(t, "inet", "lossy", "lost"); passes < 5000 || lost < 250 {
				t.Errorf("%d passes with %d resets lost, want 5000 with about a tenth lost", passes, lost)
			}
		})
	}
}

func TestRepairedDNATRecoversAtOnce(t *testing.T) {
	const servicePort, silentPort, closedPort = 8080, 81, 82
	for _, c := range []struct {
		name, reason string
		brokenPort   int
		unprivileged bool
	}{
		{"silent", "connect_timeout", silentPort, false},
		{"refusing", "refused", closedPort, false},
		{"silent and unprivileged", "connect_timeout", silentPort, true},
		{"refusing and unprivileged", "refused", closedPort, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			lab := nginxLab(t)
			lab.Target.Nft(t, fmt.Sprintf(`table inet hole {
				chain input { type filter hook input priority 0; tcp dport %d drop; }
			}`, silentPort))
			lab.Prober.Nft(t, `table ip service { chain output { type nat hook output priority -100; }; }`)
			forwardTo := func(port int) {
				lab.Prober.Nft(t, fmt.Sprintf("flush chain ip service output\nadd rule ip service output tcp dport %d dnat to %v:%d",
					servicePort, testlab.TargetIPv4(1), port))
			}
			forwardTo(c.brokenPort)
			url := "tcp://" + netip.AddrPortFrom(testlab.TargetIPv4(0), servicePort).String()
			file := probeFile(t, probe{name: "service", url: url, period: 400 * time.Millisecond, timeout: 200 * time.Millisecond})
			d := startDaemon(t, lab.Prober, launch{args: []string{"-f", file}, unprivileged: c.unprivileged})
			d.await(t, "service", "fail four times as "+c.reason, func(p probeStatus) bool {
				return p.Counts.Failure >= 4 && p.Last.Reason == c.reason
			})

			forwardTo(80)
			repaired := time.Now()
			next := d.await(t, "service", "run after the repair", func(p probeStatus) bool { return p.Last.Time.After(repaired) })
			d.awaitRuns(t, 3)
			if later := d.probe(t, "service"); later.Counts.Failure != next.Counts.Failure || later.State != "success" {
				t.Errorf("failures went on past the next probe:\nthen %+v\nnow  %+v", next, later)
			}
		})
	}
}

func TestDeadPortInOurOwnBlockNeverPasses(t *testing.T) {
	const low, high = 61000, 61015
	where := testlab.NewNamespace(t)
	var probes []probe
	for port := low; port <= high; port++ {
		for _, host := range []string{"127.0.0.1", "::1"} {
			probes = append(probes, steady("", "tcp://"+net.JoinHostPort(host, fmt.Sprint(port))))
		}
	}
	d := startDaemon(t, where, launch{args: []string{"-f", probeFile(t, probes...), "--source-ports", fmt.Sprintf("%d-%d", low, high)}})
	d.awaitRuns(t, 4*(high-low+1)) // Enough to try every port of the block.
	for _, p := range d.probes(t) {
		if p.Counts.Failure != p.Counts.runs() || p.State != "failure" {
			t.Errorf("want nothing but failures: %+v", p)
		}
	}
}
