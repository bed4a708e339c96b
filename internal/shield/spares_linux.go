package shield

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
)

const (
	// entryLife is how long a reserved or spare entry outlives the daemon. It covers an upgrade.
	entryLife = 90 * time.Second
	// keepEvery is how often an idle entry gets a new life.
	keepEvery = 30 * time.Second
)

// dummyAddress is set aside by RFC 7600, and no packet is sent to it.
var dummyAddress = netip.AddrFrom4([4]byte{192, 0, 0, 8})

// A table is the conntrack table, and the spare entries held in it. Not even
// netlink can add to a full table, so a new destination gets a spare's place.
type table struct {
	*tableWatch
	conn *ctnetlink.Conn
	// port tells one daemon's spares from another's. They are numbered from 1, with no gap.
	port   uint16
	spares int
	keptAt time.Time
}

func (t *table) spare(number int) ctnetlink.Tuple {
	return ctnetlink.Tuple{
		Protocol: unix.IPPROTO_UDP, Source: netip.AddrPortFrom(dummyAddress, t.port), Destination: netip.AddrPortFrom(dummyAddress, uint16(number)),
	}
}

func (t *table) wantedSpares(destinations int) int { return SparesFor(destinations, t.limit) }

// keepSpares renews the spares, and counts them: some may be an earlier daemon's, or have been flushed.
func (t *table) keepSpares(now time.Time) {
	t.keptAt = now
	for t.spares = 0; t.spares < maxSpares; t.spares++ {
		if found, _ := t.conn.Keep(t.spare(t.spares+1), entryLife); !found {
			return
		}
	}
}

// stock brings the spares to their number while the table has room.
func (t *table) stock(destinations int, now time.Time) {
	if now.Sub(t.keptAt) >= keepEvery {
		t.keepSpares(now)
	}
	if t.isFull(now) {
		return
	}
	wanted := t.wantedSpares(destinations)
	for ; t.spares > wanted; t.spares-- {
		t.forget(t.spare(t.spares))
	}
	for ; t.spares < wanted; t.spares++ {
		if made, _ := t.conn.Create(t.spare(t.spares+1), entryLife); !made {
			return
		}
	}
}

// create makes an entry, in a spare's place if need be and if that leaves enough of them.
func (t *table) create(tuple ctnetlink.Tuple, leave int) bool {
	const tries = 4
	made, err := t.conn.Create(tuple, entryLife)
	// After its limit was lowered, a table can be fuller than spares would mend.
	for i := 0; i < tries && !made && err == nil && t.spares > leave && t.entries <= t.limit+tries; i++ {
		made, err = t.conn.Trade(t.spare(t.spares), tuple, entryLife)
		t.spares--
	}
	return made
}

// giveUp deletes a reserved entry. In a full table its place goes to a spare, and not to the flood.
func (t *table) giveUp(tuple ctnetlink.Tuple, now time.Time) {
	if t.isFull(now) && t.spares < maxSpares {
		if made, _ := t.conn.Trade(tuple, t.spare(t.spares+1), entryLife); made {
			t.spares++
		}
	}
	t.forget(tuple)
}

// forget reports whether the entry is known to be gone.
func (t *table) forget(tuple ctnetlink.Tuple) bool {
	_, err := t.conn.Delete(tuple)
	return err == nil
}
