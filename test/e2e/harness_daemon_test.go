//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// cluster.sh forwards this to the node's loopback.
const daemonAPI = "http://127.0.0.1:10293/api/v1"

// These types repeat the product's on purpose: renaming a JSON field there must fail here.

type probeStatus struct {
	Name, State string
	Last        struct{ Reason, Message string }
	Counts      struct{ Success, Failure, Unknown int }
}

func (p probeStatus) runs() int { return p.Counts.Success + p.Counts.Failure + p.Counts.Unknown }

type consumer struct {
	Name, Cgroup, Pod, Destination string
	AllocationFailures             int `json:"allocation_failures"`
}

type nodeStatus struct {
	Source    string
	Consumers []consumer
}

func nodeDocument() (nodeStatus, error) { return getJSON[nodeStatus](daemonAPI + "/node") }

// listProbes returns the daemon's probes whose names have a prefix.
func listProbes(prefix string) (map[string]probeStatus, error) {
	list, err := getJSON[struct{ Probes []probeStatus }](daemonAPI + "/probes")
	probes := map[string]probeStatus{}
	for _, p := range list.Probes {
		if strings.HasPrefix(p.Name, prefix) {
			probes[p.Name] = p
		}
	}
	return probes, err
}

// awaitRuns waits until the daemon has some probes of a pod, and has run each so many times.
func (p *pod) awaitRuns(t testing.TB, runs int) {
	t.Helper()
	eventually(t, func() error {
		probes, err := listProbes(p.fullName() + "/")
		if len(probes) == 0 {
			return errors.Join(err, fmt.Errorf("no probe of %s is listed", p.fullName()))
		}
		for _, probe := range probes {
			if probe.runs() < runs {
				return fmt.Errorf("want %d runs of %+v", runs, probe)
			}
		}
		return nil
	})
}

// restartDaemon returns once a new pod has taken the place of the daemon's, and is Ready.
func restartDaemon(t testing.TB) {
	t.Helper()
	list := []string{"kubectl", "-n", "nolinger", "get", "pods", "-o", "name"}
	old := strings.TrimSpace(run(t, list...))
	run(t, "kubectl", "-n", "nolinger", "rollout", "restart", "daemonset/nolinger")
	run(t, "kubectl", "-n", "nolinger", "rollout", "status", "daemonset/nolinger", "--timeout", patience.String())
	eventually(t, func() error {
		if strings.Contains(run(t, list...), old) {
			return fmt.Errorf("%s is still there", old)
		}
		return nil
	})
}
