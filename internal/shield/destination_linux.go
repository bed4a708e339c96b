package shield

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// remembered is how many attempts are kept of a destination, and how many troubled ones besides.
const remembered = 64

// A destination is one that the programs know.
type destination struct {
	Destination
	address netip.AddrPort
	index   uint32
	shared  *bpfRing
	added   time.Time
	// ring is nil unless the shield steers.
	ring *ring

	throughShortage uint64
	// recent is the latest attempts, and troubled those that it has dropped and that cannot have passed.
	recent, troubled []Attempt
}

func (d *destination) counts() Counts {
	return Counts{
		Connects: atomic.LoadUint64(&d.shared.Connects), Steered: atomic.LoadUint64(&d.shared.Steered),
		FailedConnects: atomic.LoadUint64(&d.shared.Failed), ThroughShortage: d.throughShortage,
	}
}

func (c *Counts) add(other Counts) {
	c.Connects += other.Connects
	c.Steered += other.Steered
	c.FailedConnects += other.FailedConnects
	c.ThroughShortage += other.ThroughShortage
}

func (d *destination) remember(attempt Attempt) {
	if len(d.recent) == remembered {
		if oldest := d.recent[0]; oldest.troubled() {
			d.troubled = append(slices.Delete(d.troubled, 0, len(d.troubled)/remembered), oldest)
		}
		d.recent = slices.Delete(d.recent, 0, 1)
	}
	d.recent = append(d.recent, attempt)
}

func (d *destination) attempts(from, to time.Time) []Attempt {
	attempts := slices.DeleteFunc(slices.Concat(d.troubled, d.recent), func(a Attempt) bool { return a.Time.Before(from) || a.Time.After(to) })
	slices.SortStableFunc(attempts, func(a, b Attempt) int { return a.Time.Compare(b.Time) })
	return attempts
}
