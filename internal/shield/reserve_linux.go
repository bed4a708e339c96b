package shield

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
)

const (
	// renewAfter is the age at which a reserved entry gives way to a newer connection's.
	renewAfter = 10 * time.Second
	// keepEveryWhenFull mends an entry that a late FIN has made evictable again.
	keepEveryWhenFull = 2 * time.Second
)

// A reservation is a conntrack entry that is kept for a port.
type reservation struct {
	source netip.Addr
	// decided is when the node's rules last saw its first packet, or zero if they never did.
	decided time.Time
	keptAt  time.Time
	// restedAt is when its port is clean.
	restedAt time.Time
}

// wasReserved tells an earlier daemon's reservation from an open connection, whose entry has days to live.
func wasReserved(entry ctnetlink.Entry) bool {
	return entry.TCPState == ctnetlink.TCPEstablished && entry.Assured && float64(entry.SecondsLeft) <= entryLife.Seconds()
}

func (d *destination) wantedEntries() int { return EntriesFor(d.Probes) }

// reserve keeps a free port's entry if its destination has a use for it, and reports whether it did.
func (l *lender) reserve(d *destination, w *wait, now time.Time) bool {
	r := w.ring
	entry, replaced := r.entries[w.bit], -1
	if entry != nil && entry.source != w.source {
		l.table.giveUp(r.tuple(entry.source, w.bit), now)
		entry = nil
	}
	delete(r.entries, w.bit)
	if entry == nil {
		if !w.connected || r.isDoubted() && !l.table.isFull(now) {
			return false
		}
		if len(r.entries) >= d.wantedEntries() {
			if replaced = r.oldestEntry(); l.table.isFull(now) || now.Sub(r.entries[replaced].decided) < renewAfter {
				return false
			}
		}
		entry = &reservation{source: w.source, decided: w.ended}
		r.translated, _ = l.table.conn.IsTranslated(r.tuple(w.source, w.bit)) // if this fails, so does Keep
	}
	if found, _ := l.table.conn.Keep(r.tuple(w.source, w.bit), entryLife); !found {
		return false
	}
	entry.keptAt, entry.restedAt = now, w.ended.Add(w.rest)
	r.entries[w.bit] = entry
	r.reserved.add(w.bit)
	if replaced >= 0 {
		l.dropEntry(r, replaced, now)
	}
	return true
}

func (r *ring) oldestEntry() int {
	return slices.MinFunc(slices.Collect(maps.Keys(r.entries)), func(a, b int) int {
		return r.entries[a].decided.Compare(r.entries[b].decided)
	})
}

// dropEntry ends a reservation. If its port is lent or returning, the entry goes when that is back.
func (l *lender) dropEntry(r *ring, bit int, now time.Time) {
	entry := r.entries[bit]
	delete(r.entries, bit)
	if r.reserved.take(bit) {
		l.release(&wait{ring: r, bit: bit, source: entry.source, ended: entry.restedAt}, now)
	}
}

func (l *lender) dropEntries(r *ring, now time.Time) {
	for bit := range r.entries {
		l.dropEntry(r, bit, now)
	}
}

// keepEntries gives idle entries a new life. The port is withdrawn meanwhile, as the update would disturb a connection.
func (l *lender) keepEntries(r *ring, now time.Time) {
	every := keepEvery
	if l.table.isFull(now) {
		every = keepEveryWhenFull
	}
	for bit, entry := range r.entries {
		if now.Sub(entry.keptAt) < every || !r.reserved.take(bit) {
			continue
		}
		found, err := l.table.conn.Keep(r.tuple(entry.source, bit), entryLife)
		entry.keptAt = now
		r.reserved.add(bit)
		if !found && err == nil {
			l.dropEntry(r, bit, now)
		}
	}
}

// moveEntry gives the place of a reserved entry whose port is stuck to another port, if the table is full.
func (l *lender) moveEntry(r *ring, stuck int, now time.Time) {
	entry := r.entries[stuck]
	if entry == nil {
		return
	}
	delete(r.entries, stuck)
	old := r.tuple(entry.source, stuck)
	if !l.table.isFull(now) || !r.mayMakeEntries() {
		l.table.giveUp(old, now)
		return
	}
	l.makeEntry(r, now, func(tuple ctnetlink.Tuple) bool {
		made, _ := l.table.conn.Trade(old, tuple, entryLife)
		return made || l.table.create(tuple, 0)
	})
}

// makeEntries gives entries to the destinations that lack them in a full table. One that
// is being probed and has none may use every spare; the others, newest first, leave some.
func (l *lender) makeEntries(destinations map[netip.AddrPort]*destination, now time.Time) {
	var lacking []*destination
	for _, d := range destinations {
		if r := d.ring; r != nil && len(r.entries) < d.wantedEntries() && r.mayMakeEntries() {
			lacking = append(lacking, d)
		}
	}
	urgency := func(d *destination) int {
		if len(d.recent) > 0 && len(d.ring.entries) == 0 {
			return 1
		}
		return 0
	}
	slices.SortFunc(lacking, func(a, b *destination) int {
		return cmp.Or(urgency(b)-urgency(a), len(a.ring.entries)-len(b.ring.entries), b.added.Compare(a.added))
	})
	for _, d := range lacking {
		leave := (1 - urgency(d)) * l.table.wantedSpares(len(destinations)) / 4
		full := false
		l.makeEntry(d.ring, now, func(tuple ctnetlink.Tuple) bool {
			full = !l.table.create(tuple, leave)
			return !full
		})
		if full {
			return
		}
	}
}

// makeEntry reserves a clean port, with an entry that create makes.
func (l *lender) makeEntry(r *ring, now time.Time, create func(ctnetlink.Tuple) bool) {
	source := r.routedSource()
	// Another flow may own a tuple, so the next try begins elsewhere.
	first := rand.IntN(l.block.Size())
	for i := 0; i < l.block.Size() && source.IsValid(); i++ {
		bit := (first + i) % l.block.Size()
		if !r.clean.take(bit) {
			continue
		}
		if create(r.tuple(source, bit)) {
			r.entries[bit] = &reservation{source: source, keptAt: now}
			r.reserved.add(bit)
		} else {
			r.clean.add(bit)
		}
		return
	}
}
