package shield

import (
	"container/heap"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/kernel/sockdiag"
	"github.com/nolinger/nolinger/internal/ports"
)

const (
	// firstLook lets a target's FIN arrive. Each further look at a tuple doubles the wait, up to lastLook.
	firstLook, lastLook = 2 * time.Millisecond, 5 * time.Second
	auditEvery          = 30 * time.Second
	// leftoversPerTick paces the looks at what an earlier daemon left, which would otherwise hold up readiness and every report.
	leftoversPerTick = 256
	// portsPerTurn bounds how long the lock is held by a daemon that has fallen behind.
	portsPerTurn = 256
)

// The lender decides which ports the programs may lend, and takes them back.
type lender struct {
	block   ports.Range
	table   table
	sockets *sockdiag.Finder
	queue   waits
	// inherited is an earlier daemon's entries, until they have expired.
	inherited map[netip.AddrPort][]ctnetlink.Entry
	started   time.Time
	auditedAt time.Time

	lock         net.PacketConn
	releaseBlock func()
}

// newLender fails unless it is safe to steer.
func newLender(block ports.Range, watch *tableWatch, p *programs, now time.Time) (_ *lender, err error) {
	// Two daemons would lend the same tuple. An abstract address belongs to the network namespace, and goes with its process.
	lock, err := net.ListenPacket("unixgram", "@nolinger-shield")
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, errors.New("another nolinger steers on this node")
	} else if err != nil {
		return nil, err
	}
	sockets, err := sockdiag.NewFinder()
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	l := &lender{
		block: block, table: table{tableWatch: watch, conn: ctnetlink.Open(), port: block.Low}, sockets: sockets,
		inherited: map[netip.AddrPort][]ctnetlink.Entry{}, started: now, auditedAt: now,
		lock: lock, releaseBlock: ports.Hold(block, ports.Ephemeral()),
	}
	if err = l.table.conn.Err(); err == nil {
		watch.look(now) // the request may have loaded conntrack
		if err = l.selfTest(p); err != nil {
			err = fmt.Errorf("the self-test failed: %w", err)
		}
	}
	if err == nil {
		err = ctnetlink.Dump(func(entry ctnetlink.Entry) {
			if entry.Protocol == unix.IPPROTO_TCP && block.Contains(entry.Source.Port()) {
				l.inherited[entry.Destination] = append(l.inherited[entry.Destination], entry)
			}
		})
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	l.table.keepSpares(now)
	return l, nil
}

// close leaves the entries, for the next daemon to take over.
func (l *lender) close() error {
	l.releaseBlock()
	return errors.Join(l.table.conn.Close(), l.sockets.Close(), l.lock.Close())
}

// open gives each destination a ring. A port that an earlier daemon or pod has left a socket or an entry on returns first.
func (l *lender) open(destinations map[netip.AddrPort]*destination, now time.Time) error {
	left := map[netip.AddrPort][]netip.AddrPort{}
	err := sockdiag.List(sockdiag.Hashed, func(s sockdiag.Socket) {
		if l.block.Contains(s.Local.Port()) && destinations[s.Peer] != nil {
			left[s.Peer] = append(left[s.Peer], s.Local)
		}
	})
	if err != nil {
		return err
	}
	leftovers := 0
	for address, d := range destinations {
		r := newRing(d, l.block, l.inherited[address])
		d.ring = r
		var routed netip.Addr
		if len(l.inherited[address]) > 0 {
			routed = r.routedSource()
		}
		for _, entry := range l.inherited[address] {
			// A client elsewhere may use the same port numbers.
			if source := entry.Source; source.Addr() == routed {
				left[address] = append(left[address], source)
				r.translated = r.translated || entry.Translated
				if wasReserved(entry) && len(r.entries) < d.wantedEntries() {
					r.entries[r.bitOf(source.Port())] = &reservation{source: source.Addr()}
				}
			}
		}
		delete(l.inherited, address)
		for bit, sources := range r.sourcesByBit(left[address]) {
			w := &wait{ring: r, bit: bit, laterSources: sources, ended: now, rest: restUnacknowledged, due: now}
			if w.takeNextSource(); r.entries[bit] == nil {
				w.due = now.Add(time.Duration(leftovers/leftoversPerTick) * tick)
				leftovers++
			}
			l.enqueue(w)
		}
		for bit := range l.block.Size() {
			if r.waiting[bit] == nil {
				r.clean.add(bit)
			}
		}
	}
	return nil
}

// shut takes back a destination's ports, and deletes its entries.
func (l *lender) shut(d *destination, now time.Time) {
	r := d.ring
	r.clean.clear()
	r.resting.clear()
	r.reserved.clear()
	for bit, entry := range r.entries {
		l.table.giveUp(r.tuple(entry.source, bit), now)
	}
	for _, w := range r.waiting {
		if l.dequeue(w); !w.resting {
			l.table.forget(r.tuple(w.source, w.bit))
		}
	}
	d.ring = nil
}

func (l *lender) enqueue(w *wait) {
	if old := w.ring.waiting[w.bit]; old != nil {
		l.dequeue(old)
	}
	w.ring.waiting[w.bit] = w
	heap.Push(&l.queue, w)
}

func (l *lender) dequeue(w *wait) {
	delete(w.ring.waiting, w.bit)
	heap.Remove(&l.queue, w.index)
}

// ended takes the report of an attempt.
func (l *lender) ended(r *ring, record *bpfRecord, attempt Attempt, now time.Time) {
	if source := record.source(); source.IsValid() {
		r.source = source
	}
	if !attempt.Steered {
		return
	}
	w := &wait{
		ring: r, bit: r.bitOf(record.Port), source: r.source, connected: attempt.Outcome == Connected, timestamps: record.Timestamps != 0,
		ended: now, rest: restAfter(record), due: now.Add(restClean),
	}
	// Without a shortage the look can wait until the rest is over, which saves a wake-up.
	if l.table.isFull(now) || time.Duration(atomic.LoadUint64(&r.shared.NoPortUntil)) > monotonic() {
		w.due = now.Add(firstLook)
	}
	if old := r.waiting[w.bit]; old != nil && old.resting && !w.connected {
		w.rest = max(w.rest, old.due.Sub(now)) // only a handshake shows that the target holds nothing
	}
	r.unreported.take(w.bit)
	l.enqueue(w)
}

// advance moves on a turn's worth of the ports whose time has come, and returns when the next one's does.
func (l *lender) advance(destinations map[netip.AddrPort]*destination, now time.Time) time.Time {
	for moved := 0; len(l.queue) > 0; moved++ {
		w := l.queue[0]
		if w.due.After(now) || moved == portsPerTurn {
			return w.due
		}
		l.dequeue(w)
		if !w.resting {
			l.settle(destinations[w.ring.to], w, now)
		} else if w.ring.resting.take(w.bit) {
			w.ring.clean.add(w.bit)
		}
	}
	return now.Add(time.Hour)
}

// settle looks whether a connect could take a returning port's tuple, and if so offers the port again.
func (l *lender) settle(d *destination, w *wait, now time.Time) {
	r := w.ring
	if !w.source.IsValid() { // there has never been a route, so nothing was sent
		l.rest(w, now)
		return
	}
	tuple := r.tuple(w.source, w.bit)
	socket, found, err := l.sockets.Find(tuple.Source, tuple.Destination)
	waited, inTimeWait := now.Sub(w.ended), found && socket.State == unix.BPF_TCP_TIME_WAIT
	if inTimeWait {
		w.rest = restClean // both FINs have come
	} else if found && waited > restUnacknowledged {
		w.rest = restOpen // if the socket now expires, the target has never closed
	}
	// A bound socket takes over TIME_WAIT only if that has timestamps.
	if err == nil && (!found || inTimeWait && w.timestamps) {
		if len(w.laterSources) > 0 {
			l.table.forget(tuple)
			w.takeNextSource()
			l.settle(d, w, now)
		} else if !l.reserve(d, w, now) {
			l.release(w, now)
		}
		return
	}
	w.due = now.Add(min(max(waited, firstLook), lastLook))
	if inTimeWait {
		w.due = now.Add(socket.Left + restClean)
	}
	l.enqueue(w)
	if inTimeWait || socket.Expiring && waited >= restClean {
		l.moveEntry(r, w.bit, now)
	}
	if inTimeWait {
		l.table.forget(tuple)
	}
}

// release deletes a free port's entry, so that its next connection gets a new NAT and firewall decision.
func (l *lender) release(w *wait, now time.Time) {
	if l.table.forget(w.ring.tuple(w.source, w.bit)) {
		l.rest(w, now)
		return
	}
	w.due = now.Add(lastLook)
	l.enqueue(w)
}

func (l *lender) rest(w *wait, now time.Time) {
	if w.due = w.ended.Add(w.rest); !w.due.After(now) {
		w.ring.clean.add(w.bit)
		return
	}
	w.resting = true
	l.enqueue(w)
	w.ring.resting.add(w.bit)
}

// audit recovers the ports whose report was lost, or that the programs could not bind.
func (l *lender) audit(r *ring, now time.Time) {
	for bit := range l.block.Size() {
		switch {
		case !r.isLent(bit):
			r.unreported.take(bit)
		case r.unreported.take(bit):
			l.enqueue(&wait{ring: r, bit: bit, source: r.source, ended: now, rest: restOpen, due: now})
		default:
			r.unreported.add(bit)
		}
	}
}

// maintain does what is due by the clock.
func (l *lender) maintain(destinations map[netip.AddrPort]*destination, now time.Time) {
	if now.Sub(l.started) > entryLife {
		l.inherited = nil
	}
	auditing := now.Sub(l.auditedAt) >= auditEvery
	if auditing {
		l.auditedAt = now
		// A port that was in use could not be held before.
		release := l.releaseBlock
		l.releaseBlock = ports.Hold(l.block, ports.Ephemeral())
		release()
	}
	for _, d := range destinations {
		if d.ring != nil {
			l.keepEntries(d.ring, now)
			if auditing {
				l.audit(d.ring, now)
			}
		}
	}
	l.table.stock(len(destinations), now)
	if l.table.isFull(now) {
		l.makeEntries(destinations, now)
	}
}
