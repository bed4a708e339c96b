package ports

import (
	"net/netip"
	"sync"
	"time"
)

const (
	// entryLifetime is how long conntrack keeps an unanswered connection, and
	// with it a NAT decision that may since have been repaired.
	entryLifetime = 2 * time.Minute
	// UncleanRest lets the packets of a bad attempt die before its port returns.
	UncleanRest = time.Second
	// listenerRest is how long a port that someone listens on is passed over.
	listenerRest = time.Minute
	// maxBackoff bars an occupied tuple for at most 2^10 ms.
	maxBackoff = 10
)

// An Ending is how a port's use ended, which decides when it may serve again.
type Ending uint8

// The endings.
const (
	Clean      Ending = iota // connected and closed, or never sent from
	Refused                  // refused, and its entry is gone: as good as new
	Forgotten                // unanswered, and its entry is gone
	HalfClosed               // the peer has yet to close
	Stale                    // unanswered or refused, and its entry may remain
	Occupied                 // another socket holds the same tuple
	Listener                 // someone listens on the port
)

// A portState is where one port stands for one destination. These are its only moves:
//
//	ready ──Take──► leased ──Release──► barred ──► resting ──► ready
//	                  ▲                               │
//	                  └──── Take, if none is ready ───┘
//
// Time alone ends barred and resting, and after a clean end both are empty.
type portState uint8

const (
	ready portState = iota
	leased
	barred
	resting
)

// A slot is one port as one destination uses it.
type slot struct {
	barredUntil time.Duration
	restedAt    time.Duration
	isLeased    bool
	backoff     uint8 // how often in a row its tuple was occupied
	hasNoPast   bool  // nothing of an earlier connection is left anywhere
}

func (s *slot) state(now time.Duration) portState {
	switch {
	case s.isLeased:
		return leased
	case s.barredUntil > now:
		return barred
	case s.restedAt > now:
		return resting
	}
	return ready
}

// A ring is the ports of one destination. The lowest free slot is taken first,
// so it grows only with concurrency and rests, and all rings favour the same
// few ports, whose sockets can then be pooled.
type ring struct {
	table  *Table
	slots  []slot
	leased int
	usedAt time.Duration
	// failing tells that the last attempt went unanswered. The next then starts
	// from a port with no past, which spares it a hedge.
	failing bool
}

// A Lease is the use of one port. The zero lease leaves the port to the kernel.
type Lease struct {
	ring *ring
	// Index is the port's place in its ring.
	Index int
	Port  uint16
	// Reused tells that a failure may be the port's fault.
	Reused bool
}

// A Table hands out the ports of a block. It is safe for concurrent use.
type Table struct {
	Block Range
	rest  time.Duration
	// epoch lies far enough back that a slot's zero times mean "long ago".
	epoch time.Time

	mu            sync.Mutex
	rings         map[netip.AddrPort]*ring
	listenedUntil []time.Duration // by port, for all destinations
	sweptAt       time.Duration
	cautiousRest  time.Duration
	frugal        bool
}

// NewTable returns a table that bars a port for rest after each use.
func NewTable(block Range, rest time.Duration, now time.Time) *Table {
	return &Table{
		Block: block, rest: rest, epoch: now.Add(-2 * entryLifetime),
		rings: make(map[netip.AddrPort]*ring), listenedUntil: make([]time.Duration, block.Size()),
	}
}

// SetCaution makes ports rest after each use, unless the conntrack table is too full for more of them to be in use.
func (t *Table) SetCaution(rest time.Duration, frugal bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cautiousRest, t.frugal = rest, frugal
}

// IsFrugal is what [Table.SetCaution] was told.
func (t *Table) IsFrugal() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.frugal
}

// layout gives the block offset of a destination's first slot, and how many it
// may have. A socket that dials its own port connects to itself, and two that
// dial each other's connect to each other; so a destination inside the block
// starts just above its own port and stops just short of it.
func (t *Table) layout(destination netip.AddrPort) (first, limit int) {
	if t.Block.Contains(destination.Port()) {
		return int(destination.Port()-t.Block.Low) + 1, t.Block.Size() - 1
	}
	return 0, t.Block.Size()
}

// Take leases a port for destination. A hedge gets one that has been unused for
// an entry's lifetime, and only while that leaves plenty for first attempts.
func (t *Table) Take(destination netip.AddrPort, hedge bool, at time.Time) (Lease, bool) {
	now := at.Sub(t.epoch)
	first, limit := t.layout(destination)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.ringFor(destination, now)
	if hedge && r.leased > limit/2 {
		return Lease{}, false
	}
	best, bestAt := -1, time.Duration(0)
	for i := range limit {
		if i == len(r.slots) {
			r.slots = append(r.slots, slot{})
		}
		s := &r.slots[i]
		if state := s.state(now); state == leased || state == barred || t.listenedUntil[(first+i)%t.Block.Size()] > now {
			continue
		}
		readyAt := s.restedAt
		if hedge || r.failing {
			readyAt = max(readyAt, s.barredUntil+entryLifetime)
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
		return Lease{}, false
	}
	r.slots[best].isLeased = true
	r.leased++
	port := t.Block.Low + uint16((first+best)%t.Block.Size())
	return Lease{ring: r, Index: best, Port: port, Reused: !r.slots[best].hasNoPast && (!r.failing || bestAt > now)}, true
}

func (t *Table) ringFor(destination netip.AddrPort, now time.Duration) *ring {
	if now-t.sweptAt > entryLifetime {
		t.sweptAt = now
		for address, r := range t.rings {
			if r.leased == 0 && now-r.usedAt > entryLifetime+t.rest {
				delete(t.rings, address)
			}
		}
	}
	r := t.rings[destination]
	if r == nil {
		r = &ring{table: t, usedAt: now}
		t.rings[destination] = r
	}
	return r
}

// Release ends a lease. It does nothing for the zero lease.
func (l Lease) Release(how Ending, at time.Time) {
	if l.ring == nil {
		return
	}
	t := l.ring.table
	now := at.Sub(t.epoch)
	freed := slot{barredUntil: now + t.rest, hasNoPast: how == Refused}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch how {
	case Clean, Refused:
	case Forgotten, HalfClosed:
		freed.restedAt = now + UncleanRest
	case Stale:
		freed.restedAt = now + entryLifetime
	case Occupied:
		// Waiting for a FIN's ACK takes a moment, but another's socket may stay for long.
		freed.backoff = min(l.ring.slots[l.Index].backoff+1, maxBackoff)
		freed.barredUntil = now + max(t.rest, time.Millisecond<<freed.backoff)
	case Listener:
		t.listenedUntil[l.Port-t.Block.Low] = now + listenerRest
	}
	if !t.frugal {
		freed.restedAt = max(freed.restedAt, now+t.cautiousRest)
	}
	l.ring.slots[l.Index] = freed
	l.ring.failing = how == Forgotten || how == Stale
	l.ring.leased--
	l.ring.usedAt = now
}
