package socket

import (
	"net/netip"
	"sync"
	"time"
)

const (
	// entryLifetime is how long conntrack keeps an unanswered connection, and
	// with it a NAT decision that may since have been repaired.
	entryLifetime = 2 * time.Minute
	// uncleanRest lets the packets of a bad attempt die before its port returns.
	uncleanRest = time.Second
	// listenerRest is how long a port that someone listens on is passed over.
	listenerRest = time.Minute
	// maxBackoff bars an occupied tuple for at most 2^10 ms.
	maxBackoff = 10
)

// ending is how a port's use ended, which decides when it may serve again.
type ending uint8

const (
	endClean      ending = iota // connected and closed, or never sent from
	endRefused                  // refused, and its entry is gone: as good as new
	endForgotten                // unanswered, and its entry is gone
	endHalfClosed               // the peer has yet to close
	endStale                    // unanswered or refused, and its entry may remain
	endOccupied                 // another socket holds the same tuple
	endListener                 // someone listens on the port
)

// A slot is one port as one destination uses it. It is busy from take to
// release, then barred until notBefore, then avoided until restedAt.
type slot struct {
	notBefore time.Duration
	restedAt  time.Duration
	busy      bool
	backoff   uint8 // how often in a row its tuple was occupied
	unspoiled bool  // nothing of an earlier connection is left anywhere
}

// A ring is the ports of one destination. The lowest free slot is taken first,
// so it grows only with concurrency and rests, and all rings favour the same
// few ports, whose sockets can then be pooled.
type ring struct {
	slots  []slot
	busy   int
	usedAt time.Duration
	// failing tells that the last attempt went unanswered. The next then starts
	// from a port with no past, which spares it a hedge.
	failing bool
}

// A lease is the use of one port. The zero lease leaves the port to the kernel.
type lease struct {
	ring   *ring
	index  int
	port   uint16
	reused bool // a failure may be the port's fault
}

// portTable hands out the ports of a block. All loops of a Dialer share one.
type portTable struct {
	block PortRange
	rest  time.Duration
	// epoch lies far enough back that a slot's zero times mean "long ago".
	epoch time.Time

	mu          sync.Mutex
	rings       map[netip.AddrPort]*ring
	barredUntil []time.Duration // by port, for all destinations
	sweptAt     time.Duration
	caution     Caution
}

func newPortTable(block PortRange, rest time.Duration, now time.Time) *portTable {
	return &portTable{
		block:       block,
		rest:        rest,
		epoch:       now.Add(-2 * entryLifetime),
		rings:       make(map[netip.AddrPort]*ring),
		barredUntil: make([]time.Duration, block.size()),
	}
}

// layout gives the block offset of a destination's first slot, and how many it
// may have. A socket that dials its own port connects to itself, and two that
// dial each other's connect to each other; so a destination inside the block
// starts just above its own port and stops just short of it.
func (t *portTable) layout(destination netip.AddrPort) (first, limit int) {
	if t.block.contains(destination.Port()) {
		return int(destination.Port()-t.block.Low) + 1, t.block.size() - 1
	}
	return 0, t.block.size()
}

// take leases a port for destination. A hedge gets one that has been unused for
// an entry's lifetime, and only while that leaves plenty for first attempts.
func (t *portTable) take(destination netip.AddrPort, hedge bool, at time.Time) (lease, bool) {
	now := at.Sub(t.epoch)
	first, limit := t.layout(destination)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.ringFor(destination, now)
	if hedge && r.busy > limit/2 {
		return lease{}, false
	}
	best, bestAt := -1, time.Duration(0)
	for i := range limit {
		if i == len(r.slots) {
			r.slots = append(r.slots, slot{})
		}
		s := &r.slots[i]
		if s.busy || s.notBefore > now || t.barredUntil[(first+i)%t.block.size()] > now {
			continue
		}
		readyAt := s.restedAt
		if hedge || r.failing {
			readyAt = max(readyAt, s.notBefore+entryLifetime)
		}
		// If every port is resting, the one nearest its end beats failing.
		if best < 0 || readyAt < bestAt {
			best, bestAt = i, readyAt
		}
		if readyAt <= now {
			break
		}
	}
	if best < 0 {
		return lease{}, false
	}
	r.slots[best].busy = true
	r.busy++
	port := t.block.Low + uint16((first+best)%t.block.size())
	return lease{ring: r, index: best, port: port, reused: !r.slots[best].unspoiled && (!r.failing || bestAt > now)}, true
}

func (t *portTable) ringFor(destination netip.AddrPort, now time.Duration) *ring {
	if now-t.sweptAt > entryLifetime {
		t.sweptAt = now
		for address, r := range t.rings {
			if r.busy == 0 && now-r.usedAt > entryLifetime+t.rest {
				delete(t.rings, address)
			}
		}
	}
	r := t.rings[destination]
	if r == nil {
		r = &ring{usedAt: now}
		t.rings[destination] = r
	}
	return r
}

func (t *portTable) isFrugal() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.caution.Frugal
}

// release ends a lease. It does nothing for the zero lease.
func (t *portTable) release(l lease, how ending, at time.Time) {
	if l.ring == nil {
		return
	}
	now := at.Sub(t.epoch)
	freed := slot{notBefore: now + t.rest, unspoiled: how == endRefused}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch how {
	case endClean, endRefused:
	case endForgotten, endHalfClosed:
		freed.restedAt = now + uncleanRest
	case endStale:
		freed.restedAt = now + entryLifetime
	case endOccupied:
		// Waiting for a FIN's ACK takes a moment, but another's socket may stay for long.
		freed.backoff = min(l.ring.slots[l.index].backoff+1, maxBackoff)
		freed.notBefore = now + max(t.rest, time.Millisecond<<freed.backoff)
	case endListener:
		t.barredUntil[l.port-t.block.Low] = now + listenerRest
	}
	if !t.caution.Frugal {
		freed.restedAt = max(freed.restedAt, now+t.caution.Rest)
	}
	l.ring.slots[l.index] = freed
	l.ring.failing = how == endForgotten || how == endStale
	l.ring.busy--
	l.ring.usedAt = now
}
