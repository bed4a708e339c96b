package probe

import "time"

// A Tracker turns one probe's results into its state, by the kubelet's
// thresholds. It is not safe for concurrent use.
type Tracker struct {
	spec  *Spec
	state Outcome
	// streak counts the results in a row that agree with passing.
	streak  int
	passing bool
	held    bool
	// unknownSince is the start of the current run of unknown results.
	unknownSince time.Time
}

// NewTracker returns a tracker for a spec that has its defaults, and keeps the pointer.
//
// A container's probe starts as the kubelet's does: not ready, alive, and with
// its startup unknown. Any other probe starts unknown.
func NewTracker(spec *Spec) Tracker {
	t := Tracker{spec: spec, state: Unknown}
	if spec.Container != nil && spec.Inactive == "" {
		t.state = initialState(spec.Kind)
	}
	return t
}

func initialState(kind Kind) Outcome {
	switch kind {
	case Readiness:
		return Failure
	case Liveness:
		return Success
	default:
		return Unknown
	}
}

// State is Success, Failure or Unknown.
func (t *Tracker) State() Outcome { return t.state }

// Held reports that the probe has had its say and should not run: a startup probe that has passed.
func (t *Tracker) Held() bool { return t.held }

// Record takes the next result. An unknown one moves no threshold; but once
// there has been nothing else for maxUnknown, the state is Unknown too.
func (t *Tracker) Record(result Result, maxUnknown time.Duration) {
	if result.Outcome == Unknown {
		if t.unknownSince.IsZero() {
			t.unknownSince = result.Time
		}
		if result.Time.Add(result.Duration).Sub(t.unknownSince) >= maxUnknown {
			t.state = Unknown
		}
		return
	}
	t.unknownSince = time.Time{}
	if passed := result.Outcome.Passed(); passed != t.passing {
		t.passing, t.streak = passed, 0
	}
	t.streak++
	switch {
	case t.passing && t.streak >= t.spec.SuccessThreshold:
		t.state, t.held = Success, t.spec.Kind == Startup
	case !t.passing && t.streak >= t.spec.FailureThreshold:
		t.state = Failure
	}
}
