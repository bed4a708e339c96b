package conntrack

import "github.com/nolinger/nolinger/internal/kernel/netns"

// Counters reads the cheap figures now, and never waits for a census or a dump.
// All but AllocationFailures are there with accounting off too.
func (m *Monitor) Counters() Counters {
	var counters Counters
	netns.InProcess(func() {
		// A nil figure says enough here; a snapshot logs the cause.
		counters.Entries, _ = readSysctl("netfilter/nf_conntrack_count")
		counters.Max, _ = readSysctl("netfilter/nf_conntrack_max")
	})
	if drops, err := m.Drops(); err == nil {
		counters.Drops = &drops
	}
	if programs := m.counting.Load(); programs != nil {
		if totals, err := programs.Totals(); err == nil {
			counters.AllocationFailures = &totals.AllocationFailures
		}
	}
	return counters
}
