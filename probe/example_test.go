package probe_test

import (
	"fmt"
	"time"

	"github.com/nolinger/nolinger/probe"
)

func ExampleTracker() {
	spec := probe.Spec{Protocol: probe.HTTP, Host: "127.0.0.1", Port: 8080, FailureThreshold: 2}.WithDefaults()
	tracker := probe.NewTracker(&spec)
	for _, outcome := range []probe.Outcome{probe.Success, probe.Failure, probe.Unknown, probe.Failure} {
		tracker.Record(probe.Result{Outcome: outcome, Time: time.Now()}, time.Minute)
		fmt.Println(outcome, "->", tracker.State())
	}
	// Output:
	// success -> success
	// failure -> success
	// unknown -> success
	// failure -> failure
}
