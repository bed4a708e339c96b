package daemon

import (
	"net/netip"
	"sync"
	"time"
)

// The guard is the node that an attempt's blame asks.

func (g *guard) DropsRose(start, end time.Time) bool     { return g.drops.roseSince(start, end) }
func (g *guard) OverflowsRose(start, end time.Time) bool { return g.overflows.roseSince(start, end) }
func (g *guard) LacksNeighbour(to netip.Addr) bool       { return g.lacksNeighbour(to) }

func (g *guard) NearlyFullSince(since time.Time) bool {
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
