package shielddemo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/cgroup"
	"github.com/nolinger/nolinger/internal/lab"
)

// The lab's fixed figures.
const (
	HealthyPods = 20
	// Rounds is how often each pod is probed.
	Rounds = 10
	// Threshold is the failures in a row at which the kubelet restarts a container, by default.
	Threshold = 3
	// HeldPorts is the whole of the lab's ephemeral range.
	HeldPorts = 1000
)

// Result is what the prober saw of the healthy pods, and of one dead one.
type Result struct {
	Healthy, Dead Tally
}

// Tally counts the probes of some pods.
type Tally struct {
	Probes, Failures uint64
	// Restarted is the pods that failed [Threshold] probes in a row.
	Restarted uint64
	// Failure is the prober's words for one that failed.
	Failure string
}

// order is what the prober process is to do. With no cgroup, it has no shield.
type order struct {
	Period time.Duration
	Cgroup string
}

// Run probes each pod [Rounds] times, in namespaces and a cgroup that go when it returns. It needs root.
func Run(ctx context.Context, period time.Duration, shielded bool) (result Result, err error) {
	o := order{Period: period}
	if shielded {
		if o.Cgroup, err = makeCgroup(); err != nil {
			return result, fmt.Errorf("make a cgroup for the prober: %w", err)
		}
		defer func() { err = errors.Join(err, os.Remove(o.Cgroup)) }()
	}
	prober, err := lab.Start(ctx, role, lab.Namespaces)
	if err != nil {
		return result, err
	}
	defer prober.Stop()
	if result, err = lab.Ask[Result](prober, o); ctx.Err() != nil {
		return result, ctx.Err()
	}
	return result, err
}

var ownCgroup = regexp.MustCompile(`(?m)^0::(.*)$`)

// makeCgroup makes one below our own, so that the prober stays within our limits.
func makeCgroup() (string, error) {
	listed, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	own := ownCgroup.FindSubmatch(listed)
	for _, c := range cgroup.Tree() {
		if own != nil && c.Path == string(own[1]) {
			directory := filepath.Join(c.Directory, fmt.Sprint("nolinger-demo-", os.Getpid()))
			return directory, os.Mkdir(directory, 0o755)
		}
	}
	return "", errors.New("cgroup v2 is not mounted")
}
