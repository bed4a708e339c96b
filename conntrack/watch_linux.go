package conntrack

import (
	"context"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/netns"
)

const (
	pulseInterval = time.Second
	// troubleMemory is how long a failed allocation or a drop counts as recent.
	troubleMemory = 30 * time.Second
)

// pulse follows the cheap counters.
type pulse struct {
	last    Counters
	entries trend
	// When allocations last failed, a crowded table dropped, and any table did.
	failed, refused, dropped time.Time
}

func (p *pulse) take(now time.Time, counters Counters) {
	rose := func(before, after *uint64) bool { return before != nil && orZero(after) > *before }
	if rose(p.last.AllocationFailures, counters.AllocationFailures) {
		p.failed = now
	}
	if rose(p.last.Drops, counters.Drops) {
		p.dropped = now
		if limit := orZero(counters.Max); limit > 0 && max(orZero(p.last.Entries), orZero(counters.Entries)) >= limit/2 {
			p.refused = now
		}
	}
	if counters.Entries != nil {
		p.entries = p.entries.with(now, float64(*counters.Entries))
	}
	p.last = counters
}

// filling reports whether the table would soon be full if nothing expired.
func (p *pulse) filling() bool {
	rise, limit := p.entries.latest(), orZero(p.last.Max)
	return rise > 0 && limit > 0 && rise*warningSeconds >= float64(limit)-float64(orZero(p.last.Entries))
}

func recent(event time.Time) bool { return !event.IsZero() && time.Since(event) < troubleMemory }

// Run keeps watch until ctx ends or the monitor is closed, and logs each change
// of the verdict. It reads the cheap counters every 2 s and takes a census every
// 10 s, or does both every second while those rise or a limit is near. With
// accounting off it returns at once. The other methods work without it, but then
// see only the trends between their own calls.
func (m *Monitor) Run(ctx context.Context) {
	ticker := time.NewTicker(pulseInterval)
	defer ticker.Stop()
	for verdict := OK; ctx.Err() == nil; {
		want, due, on := m.plan()
		if !on {
			return
		}
		if due {
			if snapshot := m.read(want, false); snapshot.Verdict != verdict && snapshot.Source != Off {
				verdict = snapshot.Verdict
				m.logVerdict(&snapshot)
			}
		}
		if want == routine {
			ticker.Reset(2 * pulseInterval)
		} else {
			ticker.Reset(pulseInterval)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// plan takes the pulse and says whether a reading is due.
func (m *Monitor) plan() (want freshness, due, on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.source == Off {
		return want, false, false
	}
	m.pulse.take(time.Now(), m.Counters())
	var sockets uint64
	netns.InProcess(func() { sockets = countSockets() })
	rising := m.census != nil && sockets > m.socketsAtCensus+m.census.headroom()/64
	want = routine
	if rising || m.pressed || m.pulse.filling() || recent(m.pulse.failed) || recent(m.pulse.refused) {
		want = onDemand
	}
	// Requests may have taken every census, but only Run logs.
	due = !time.Now().Before(m.censusPace.next(want)) || m.censusPace.taken.After(m.watched)
	return want, due, true
}

func (m *Monitor) logVerdict(snapshot *Snapshot) {
	if snapshot.Verdict == OK || len(snapshot.Findings) == 0 {
		m.logger.Info("node verdict changed", "verdict", snapshot.Verdict)
		return
	}
	gravest := snapshot.Findings[0]
	m.logger.Warn("node verdict changed", "verdict", snapshot.Verdict, "finding", gravest.Message, "fix", gravest.Fix)
}
