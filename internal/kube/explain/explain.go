// Package explain gives a second opinion when a pod's status shows that the
// kubelet may have failed a probe. It reads no Events: they cannot be selected
// by node, so every daemon would be sent those of the whole cluster.
package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/kube/events"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/probe"
)

const (
	reasonExplained = "ProbeFailureExplained"

	workers    = 4
	maxWaiting = 256
	// rest is the least time between two runs of one probe.
	rest = time.Minute
	// maxRuns is one pod's in that time. It is under workers, so a pod that hangs leaves one free.
	maxRuns = 3
	// maxTimeout keeps one pod's spec from holding a worker for long.
	maxTimeout = 10 * time.Second
)

// An Explainer writes ProbeFailureExplained Events.
type Explainer struct {
	daemon   *daemon.Daemon
	watcher  *pods.Watcher
	node     func() conntrack.Snapshot
	recorder *events.Recorder
	waiting  chan failure
	recent   *lru.Cache // a []run for each pod UID
}

// A run is one of a pod's probes, as it was queued.
type run struct {
	container string
	kind      probe.Kind
	at        time.Time
}

// New returns an explainer. node gives the node document with pods' names.
func New(d *daemon.Daemon, watcher *pods.Watcher, node func() conntrack.Snapshot, recorder *events.Recorder) *Explainer {
	return &Explainer{d, watcher, node, recorder, make(chan failure, maxWaiting), lru.New(1024)}
}

// PodChanged takes each change of a pod, from one goroutine. It never blocks.
func (e *Explainer) PodChanged(old, current *corev1.Pod) {
	for _, f := range failures(old, current, time.Now()) {
		known, _ := e.recent.Get(f.pod.UID)
		runs, _ := known.([]run)
		runs = slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return time.Since(r.at) >= rest })
		repeat := slices.ContainsFunc(runs, func(r run) bool { return r.container == f.container && r.kind == f.kind })
		if repeat || len(runs) == maxRuns || f.spec() == nil {
			continue
		}
		select {
		case e.waiting <- f:
			e.recent.Add(f.pod.UID, append(runs, run{f.container, f.kind, time.Now()}))
		default: // more than the recorder would write
		}
	}
}

// Run explains until ctx ends.
func (e *Explainer) Run(ctx context.Context) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for {
				select {
				case f := <-e.waiting:
					e.explain(ctx, &f)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	running.Wait()
}

func (e *Explainer) explain(ctx context.Context, f *failure) {
	// While this waited the pod may have gone, and its address to another.
	if f.pod = e.watcher.ByUID(string(f.pod.UID)); f.pod == nil {
		return
	}
	spec := f.spec()
	if spec == nil {
		return
	}
	passed, opinion := e.check(ctx, f, *spec)
	node := e.node()
	short := shortage(e.daemon.Incidents(), &node, f.began(spec), f.at)
	message := strings.Join(slices.DeleteFunc([]string{f.String(), short, opinion}, func(s string) bool { return s == "" }), " ")
	switch {
	case short != "":
		e.recorder.Pod(f.pod, corev1.EventTypeWarning, reasonExplained, message)
	case passed && (!f.restart() || f.signalled()):
		e.recorder.Pod(f.pod, corev1.EventTypeNormal, reasonExplained, message)
	}
}

// spec finds the probe that may have failed, or nil if the container has none.
// A command counts as none, as it needs no port or entry of the node's.
func (f *failure) spec() *probe.Spec {
	specs, _ := pods.OwnSpecs(f.pod, false) // a probe that cannot be read has nothing to explain
	for i := range specs {
		if specs[i].Container.Name == f.container && specs[i].Kind == f.kind && specs[i].Protocol != probe.Exec {
			return &specs[i]
		}
	}
	return nil
}

// check runs the probe if it may. It quotes only the result's reason, since a message can hold a target's words.
func (e *Explainer) check(ctx context.Context, f *failure, spec probe.Spec) (passed bool, opinion string) {
	if spec.Inactive != "" || spec.Status == nil || !spec.Status.Running {
		return false, ""
	}
	spec.Timeout = min(spec.Timeout, maxTimeout)
	result, err := e.daemon.Check(ctx, spec)
	if err != nil {
		return false, ""
	}
	opinion = "nolinger ran that probe once"
	if f.restart() {
		opinion += " on the new container, which says little of the old one,"
	}
	switch {
	case result.Outcome.Passed():
		return true, fmt.Sprintf("%s and it passed in %.1f ms.", opinion, result.Duration.Seconds()*1000)
	case result.Outcome == probe.Unknown:
		return false, fmt.Sprintf("%s and got no verdict (%s).", opinion, result.Reason)
	}
	return false, fmt.Sprintf("%s and it failed (%s).", opinion, result.Reason)
}
