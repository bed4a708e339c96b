package daemon

import (
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/attempt"
	"github.com/nolinger/nolinger/probe"
)

// container gives a probe of each of the kinds, every second, for a container in that status.
func container(status probe.ContainerStatus, kinds ...probe.Kind) (specs []probe.Spec) {
	for i, kind := range kinds {
		// Each period is its own, so that all start at once.
		spec := every(string(kind), time.Second+time.Duration(i))
		spec.Kind, spec.Group, spec.Container, spec.Status = kind, "app", &probe.Container{Name: "app"}, &status
		specs = append(specs, spec)
	}
	return specs
}

func TestRunWithNoVerdictIsTriedThreeTimes(t *testing.T) {
	broken := attempt.Attempt{Result: probe.Result{Outcome: probe.Unknown, Reason: probe.ReasonBrokenBody, Blame: probe.BlameTarget}}
	noPort := attempt.Attempt{Result: probe.Result{Outcome: probe.Unknown, Reason: probe.ReasonPortExhaustion, Blame: probe.BlameNode}}
	script := []attempt.Attempt{broken, broken, broken, broken, gives(probe.Success), gives(probe.Failure), noPort}
	s := simulate(t, every("web", time.Second))
	s.answer = func(name string) (attempt.Attempt, time.Duration) { return script[len(s.starts[name])-1], 10 * ms }
	s.runUntil(time.Second)
	same(t, "the first run took", s.status("web").Last.Duration, "30ms")
	s.runUntil(4 * time.Second)
	same(t, "attempts", s.starts["web"], "[0s 10ms 20ms 1s 1.01s 2s 3s]")
	same(t, "counts", s.status("web").Counts, "{1 1 2 0}")
}

func TestFailedLivenessHoldsUntilANewContainer(t *testing.T) {
	s := simulate(t, container(probe.ContainerStatus{ID: "a", Running: true, Started: true}, probe.Liveness)...)
	s.always(probe.Failure)
	s.runUntil(5500 * ms)
	s.apply(t, container(probe.ContainerStatus{ID: "b", Running: true, Started: true}, probe.Liveness)...)
	s.runUntil(20 * time.Second)
	same(t, "starts", s.starts["liveness"], "[0s 1s 2s 6s 7s 8s]")
	same(t, "events", s.events, "[liveness failure at 2s liveness success at 5.5s liveness failure at 8s]")
	same(t, "counts", s.status("liveness").Counts, "{0 6 0 0}")
}

func TestNewContainerStartsOver(t *testing.T) {
	kinds := []probe.Kind{probe.Startup, probe.Readiness}
	s := simulate(t, container(probe.ContainerStatus{ID: "a", Running: true, Started: true, Ready: true}, kinds...)...)
	s.runUntil(1500 * ms)
	s.apply(t, container(probe.ContainerStatus{ID: "a"}, kinds...)...)
	s.runUntil(3500 * ms)
	s.apply(t, container(probe.ContainerStatus{ID: "b", Running: true}, kinds...)...)
	s.runUntil(4500 * ms)
	same(t, "startup runs", s.starts["startup"], "[4s]")
	same(t, "events", s.events,
		"[readiness failure at 1.5s startup unknown at 3.5s startup success at 4s readiness success at 4s]")
}

func TestOldContainersResultIsNotTheNewOnes(t *testing.T) {
	s := simulate(t, container(probe.ContainerStatus{ID: "a", Running: true, Started: true}, probe.Readiness)...)
	s.answer = func(string) (attempt.Attempt, time.Duration) { return gives(probe.Success), 500 * ms }
	s.runUntil(100 * ms)
	s.apply(t, container(probe.ContainerStatus{ID: "b", Running: true, Started: true}, probe.Readiness)...)
	s.runUntil(2 * time.Second)
	same(t, "events", s.events, "[readiness success at 1.5s]")
}

func TestStatusThatSaysStartedAsksReadinessAtOnce(t *testing.T) {
	s := simulate(t, container(probe.ContainerStatus{ID: "a", Running: true}, probe.Readiness)...)
	s.runUntil(2300 * ms)
	s.apply(t, container(probe.ContainerStatus{ID: "a", Running: true, Started: true}, probe.Readiness)...)
	s.runUntil(4 * time.Second)
	same(t, "starts", s.starts["readiness"], "[2.3s 3.3s]")
}

func TestRemovalLeavesNothing(t *testing.T) {
	s := simulate(t, container(probe.ContainerStatus{ID: "a", Running: true}, probe.Startup, probe.Liveness)...)
	s.answer = func(string) (attempt.Attempt, time.Duration) { return gives(probe.Success), 500 * ms }
	s.runUntil(100 * ms)
	s.apply(t)
	s.runUntil(5 * time.Second)
	same(t, "what is left", []int{len(s.shard.queue.items), len(s.shard.groups), s.shard.stalls.running, len(s.catalog.byName), len(s.catalog.bySource), len(s.events)}, "[0 0 0 0 0 0]")
}

func TestCommandsNeedLeaveAndAContainersNeverRuns(t *testing.T) {
	own := probe.Spec{Name: "own", Protocol: probe.Exec, Command: []string{"true"}}
	theirs := own
	theirs.Name, theirs.Container = "theirs", &probe.Container{}
	s := simulate(t, own, theirs)
	s.runUntil(time.Minute)
	same(t, "starts", s.starts, "map[]")
	s.options.AllowExec = true
	s.apply(t, own, theirs)
	same(t, "theirs", s.status("theirs").Spec.Inactive, "a container's command is the kubelet's to run")
}
