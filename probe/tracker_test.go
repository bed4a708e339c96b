package probe

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, may choose another
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// model is the kubelet's worker, told from the list of results instead of from a streak.
type model struct {
	spec    *Spec
	state   Outcome
	results []bool
	onHold  bool
}

func (m *model) newContainer() {
	m.state, m.onHold = map[Kind]Outcome{Readiness: Failure, Liveness: Success, Startup: Unknown}[m.spec.Kind], false
}

func (m *model) record(passed bool) {
	m.results = append(m.results, passed)
	need, state := m.spec.FailureThreshold, Failure
	if passed {
		need, state = m.spec.SuccessThreshold, Success
	}
	if len(m.results) < need || slices.Contains(m.results[len(m.results)-need:], !passed) {
		return
	}
	if m.state = state; m.spec.Kind == Startup || m.spec.Kind == Liveness && !passed {
		m.onHold, m.results = true, nil
	}
}

func TestTrackerFollowsTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := &Spec{
			Kind: rapid.SampledFrom([]Kind{Readiness, Liveness, Startup}).Draw(t, "kind"), Container: &Container{},
			SuccessThreshold: 1, FailureThreshold: rapid.IntRange(1, 4).Draw(t, "failures"),
		}
		if spec.Kind == Readiness {
			spec.SuccessThreshold = rapid.IntRange(1, 3).Draw(t, "successes")
		}
		tracker, want, status := NewTracker(spec), model{spec: spec}, ContainerStatus{}
		replace := func(*rapid.T) {
			status = ContainerStatus{ID: status.ID + "x", Running: true}
			tracker.Follow(status)
			want.newContainer()
		}
		replace(t)
		t.Repeat(map[string]func(*rapid.T){
			"replace": replace,
			"repeat":  func(*rapid.T) { tracker.Follow(status) },
			"exit": func(*rapid.T) {
				if status.Running = false; !want.onHold {
					want.state, want.onHold = Failure, true
				}
				tracker.Follow(status)
			},
			"run": func(t *rapid.T) {
				for _, outcome := range rapid.SliceOf(rapid.SampledFrom([]Outcome{Success, Warning, Failure, Failure, Unknown})).Draw(t, "results") {
					if tracker.MayRun(epoch) {
						tracker.Record(Result{Outcome: outcome, Time: epoch}, time.Hour)
					}
					if !want.onHold && outcome != Unknown {
						want.record(outcome != Failure)
					}
				}
			},
			"": func(t *rapid.T) {
				if tracker.State() != want.state || tracker.MayRun(epoch) == want.onHold {
					t.Fatalf("state %s, may run %v; the model has %+v", tracker.State(), tracker.MayRun(epoch), want)
				}
			},
		})
	})
}

func TestFirstStatusSetsTheState(t *testing.T) {
	for _, c := range []struct {
		status ContainerStatus
		want   string // the state and MayRun of readiness, liveness and startup
	}{
		{ContainerStatus{}, "failure false, success false, unknown false, "},
		{ContainerStatus{ID: "a"}, "failure false, failure false, failure false, "},
		{ContainerStatus{ID: "a", Running: true}, "failure true, success true, unknown true, "},
		{ContainerStatus{ID: "a", Running: true, Started: true, Ready: true}, "success true, success true, success false, "},
		{ContainerStatus{ID: "a", Running: true, Terminating: true}, "failure true, success false, success false, "},
		{ContainerStatus{ID: "a", Running: true, StartedAt: epoch.Add(-4 * time.Second)}, "failure false, success false, unknown false, "},
	} {
		got := ""
		for _, kind := range []Kind{Readiness, Liveness, Startup} {
			tracker := NewTracker(&Spec{Kind: kind, Container: &Container{}, InitialDelay: 5 * time.Second})
			tracker.Follow(c.status)
			got += fmt.Sprint(tracker.State(), " ", tracker.MayRun(epoch), ", ")
		}
		if got != c.want {
			t.Errorf("%+v:\n got %s\nwant %s", c.status, got, c.want)
		}
	}
}

func TestHoldEndsIfNoNewContainerComes(t *testing.T) {
	tracker := NewTracker(new(Spec{Kind: Liveness, FailureThreshold: 1}.WithDefaults()))
	tracker.Follow(ContainerStatus{ID: "a", Running: true})
	tracker.Record(Result{Outcome: Failure, Time: epoch}, time.Hour)
	if tracker.MayRun(epoch.Add(59*time.Second)) || !tracker.MayRun(epoch.Add(time.Minute)) {
		t.Error("the hold does not last a minute")
	}
}
