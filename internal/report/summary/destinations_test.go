package summary

import (
	"testing"

	"github.com/nolinger/nolinger/conntrack"
)

func TestOnlyANearForecastLeadsAFullerDestination(t *testing.T) {
	for left, want := range map[float64]uint64{22: 20, 3000: 85} {
		var s conntrack.Snapshot
		s.Ports.Destinations = []conntrack.Destination{{Used: 85, Capacity: 100}, {Used: 20, Capacity: 100, SecondsToExhaustion: &left}}
		if got := nodeOf(&s).Destinations[0].Used; got != want {
			t.Errorf("with %v s left, the one at %d%% leads", left, got)
		}
	}
}
