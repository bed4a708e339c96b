//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"slices"
	"testing"
)

// The chart's default block of ports.
const firstLent, lastLent = 63000, 63255

func lent(port int) bool { return firstLent <= port && port <= lastLent }

type shieldedDestination struct {
	Address, Pod, Why string
	Shielded          bool
	Connects, Steered int
}

type shieldStatus struct {
	Mode, Requested string
	Findings        []struct{ Message string }
	Totals          struct {
		ThroughShortage int `json:"through_shortage"`
	}
	Destinations []shieldedDestination
}

func shieldDocument(t testing.TB) (status shieldStatus) {
	t.Helper()
	eventually(t, func() (err error) {
		status, err = getJSON[shieldStatus](daemonAPI + "/shield")
		return err
	})
	return status
}

func (s shieldStatus) of(p *pod) shieldedDestination {
	i := slices.IndexFunc(s.Destinations, func(d shieldedDestination) bool { return d.Pod == p.fullName() && d.Address == p.probed() })
	if i < 0 {
		return shieldedDestination{Pod: p.fullName(), Why: "not listed"}
	}
	return s.Destinations[i]
}

func (p *pod) probed() string { return net.JoinHostPort(p.Status.PodIP, "8000") }

// awaitSteering waits until the shield has steered one more probe of each pod.
func awaitSteering(t testing.TB, pods ...*pod) {
	t.Helper()
	before := shieldDocument(t)
	eventually(t, func() error {
		now := shieldDocument(t)
		for _, p := range pods {
			if d := now.of(p); now.Mode != "on" || !d.Shielded || d.Steered == before.of(p).Steered {
				return fmt.Errorf("the shield is %s, finds %v, and has %+v", now.Mode, now.Findings, d)
			}
		}
		return nil
	})
}

// setShield outlasts the test, as each change costs a restart of the daemon.
func setShield(t testing.TB, mode string) {
	t.Helper()
	run(t, "helm", "upgrade", "nolinger", "../../deploy/chart", "-n", "nolinger", "--set-string", "shield.mode="+mode)
	run(t, "kubectl", "-n", "nolinger", "rollout", "status", "daemonset/nolinger", "--timeout", patience.String())
	if got := shieldDocument(t).Requested; got != mode {
		t.Fatalf("the shield was asked to be %s, want %s", got, mode)
	}
}
