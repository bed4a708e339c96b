package daemon

import (
	"fmt"
	"sync"
	"time"

	"github.com/nolinger/nolinger/internal/attempt"
	"github.com/nolinger/nolinger/probe"
)

// judge moves a timeout's blame to the node if there is evidence about that very
// attempt; lost is how long the prober was held up during it. Whatever the
// target did say, a refusal or a status, stays the target's.
func (g *guard) judge(attempt attempt.Attempt, timeout, lost time.Duration) probe.Result {
	if !attempt.TimedOut {
		return attempt.Result
	}
	result := attempt.Result
	blame := func(reason probe.Reason, cause string) probe.Result {
		result.Outcome, result.Reason, result.Blame = probe.Unknown, reason, probe.BlameNode
		result.Message = cause + ": " + result.Message
		return result
	}
	now := result.Time.Add(result.Duration)
	connecting := result.Reason == probe.ReasonConnectTimeout
	switch {
	// A short stall matters only if it cut into the time that the target had to answer.
	case lost >= timeout/2, lost >= timeout/4 && attempt.Silence < timeout/10*7:
		return blame(probe.ReasonProberStall, fmt.Sprintf("the prober was not running for %v", lost.Round(time.Millisecond)))
	case connecting && attempt.Untracked && g.drops.roseSince(result.Time, now) && g.wasNearlyFull(result.Time):
		return blame(probe.ReasonConntrackFull, "the node's conntrack table was full")
	case connecting && g.overflows.roseSince(result.Time, now) && g.lacksNeighbour(attempt.Destination.Addr()):
		return blame(probe.ReasonNoBuffers, "the node's neighbour table was full")
	}
	return result
}

// wasNearlyFull is asked because a race for one tuple counts as a drop too, however empty the table is.
func (g *guard) wasNearlyFull(since time.Time) bool {
	if at := g.pressedAt.Load(); g.pressed.Load() || at != nil && at.After(since) {
		return true
	}
	fill, _ := tableFill(g.node.Counters())
	return fill >= pressedAbove
}

// A troubleCounter knows when a kernel counter was last seen to rise.
type troubleCounter struct {
	read func() (uint64, error)

	mu             sync.Mutex
	value          uint64
	readAt, roseAt time.Time
}

// roseSince reports whether the counter is above its last reading before start.
// A counter that cannot be read is no evidence, and never rises.
func (c *troubleCounter) roseSince(start, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A reading from late in the span will do, so timeouts that end close together share one.
	if now.Sub(c.readAt) > now.Sub(start)/8 {
		if value, err := c.read(); err == nil {
			if value > c.value && !c.readAt.IsZero() {
				c.roseAt = now
			}
			c.value, c.readAt = value, now
		}
	}
	return c.roseAt.After(start)
}
