package shield

import (
	"time"

	"github.com/nolinger/nolinger/internal/kernel/sysctl"
	"github.com/nolinger/nolinger/internal/node"
)

// fullLease is how long the table counts as full after it was last seen so.
const fullLease = 2 * time.Second

// A tableWatch tells when a new conntrack entry may be refused. That is much later
// than "nearly full", since a reserved entry can hide an outage and is a last resort.
type tableWatch struct {
	entries, limit uint64
	readAt         time.Time
	fullAt         time.Time // when it was last seen full
}

// look reads the table's size. A table that cannot be read is not full.
func (w *tableWatch) look(now time.Time) {
	entries, err := sysctl.Number(sysctl.ConntrackCount)
	limit, limitErr := sysctl.Number(sysctl.ConntrackMax)
	if err == nil && limitErr == nil {
		w.take(entries, limit, now)
	}
}

// take counts the table as full if it is, or will be within two ticks.
func (w *tableWatch) take(entries, limit uint64, now time.Time) {
	var rise uint64
	if entries > w.entries && !w.readAt.IsZero() {
		rise = entries - w.entries
	}
	if node.MayRefuse(entries, rise, limit) {
		w.fullAt = now
	}
	w.entries, w.limit, w.readAt = entries, limit, now
}

func (w *tableWatch) isFull(now time.Time) bool { return now.Sub(w.fullAt) < fullLease }

// wasFullSince allows for the time that a full table takes to be noticed.
func (w *tableWatch) wasFullSince(start time.Time) bool { return w.fullAt.After(start.Add(-tick)) }
