package daemon

import (
	"slices"
	"testing"
	"time"

	"github.com/nolinger/nolinger/probe"
)

func TestSinceFollowsTheStateAndTheLastFailureOutlastsIt(t *testing.T) {
	spec := probe.Spec{Name: "web", Protocol: probe.TCP, Host: "192.0.2.1", Port: 80, Period: time.Second, FailureThreshold: 2}
	s := simulate(t, spec)
	expect := func(state probe.Outcome, since time.Duration) Status {
		t.Helper()
		status := slices.Collect(s.Probes())[0]
		if got := status.Since.Sub(s.began); status.State != state || got != since {
			t.Fatalf("%s since %v, want %s since %v", status.State, got, state, since)
		}
		return status
	}
	expect(probe.Unknown, 0)
	s.runUntil(3 * time.Second)
	if status := expect(probe.Success, s.starts["web"][0]); status.LastFailure.Outcome != "" {
		t.Errorf("%+v", status.LastFailure)
	}
	s.always(probe.Failure)
	s.runUntil(7 * time.Second)
	s.apply(t, spec)
	expect(probe.Failure, s.starts["web"][4])
	s.always(probe.Success)
	s.runUntil(10 * time.Second)
	if failure := expect(probe.Success, s.starts["web"][7]).LastFailure; failure.Outcome != probe.Failure || failure.Time.Sub(s.began) != s.starts["web"][6] {
		t.Errorf("%+v", failure)
	}

	spec.Kind, spec.Status = probe.Readiness, &probe.ContainerStatus{ID: "a", Running: true, Started: true, Ready: true}
	s.apply(t, spec)
	s.runUntil(12 * time.Second)
	expect(probe.Success, 10*time.Second)
	spec.Status = &probe.ContainerStatus{ID: "a"}
	s.apply(t, spec)
	if !expect(probe.Failure, 12*time.Second).Stopped {
		t.Error("the container is not told to have stopped")
	}
}
