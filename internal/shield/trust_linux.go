package shield

import (
	"sync/atomic"
	"time"
)

// maxStrikes is two, since a target that restarts gives one. A firewall that refuses the block gives one every time.
const maxStrikes = 2

// trust is what a destination's attempts have shown about lending to it. A strike
// is a connect from the kernel's port that passed right after a lent one had failed.
type trust struct {
	// portStrikes are against the block's ports, and entryStrikes against entries made by netlink.
	portStrikes, entryStrikes int
	// entryFailed says that the last connect failed over a made entry, and entriesWork that one has passed over a reserved one.
	entryFailed, entriesWork bool
	// blocked says that the last connect did not reach its target though the table had room, as behind a firewall.
	blocked bool
	// translated says that the node applies NAT to its connections, which a made entry would skip.
	translated bool
}

// isBenched lasts until a lent port connects, which it is given the chance to only when the kernel has none.
func (t *trust) isBenched() bool { return t.portStrikes >= maxStrikes }

func (t *trust) mayMakeEntries() bool {
	return !t.blocked && !t.translated && t.entryStrikes < maxStrikes
}

func (r *ring) isDoubted() bool { return atomic.LoadUint32(&r.shared.Doubted) != 0 }

// judge draws the conclusions from one connect.
func (l *lender) judge(r *ring, record *bpfRecord, attempt Attempt, now time.Time) {
	if attempt.Outcome == NoPort {
		return
	}
	connected := attempt.Outcome == Connected
	if !attempt.TableFull {
		if r.blocked = !connected && record.Answered == 0; !connected {
			l.dropEntries(r, now) // they would carry a probe past whatever stopped this one
		}
	}
	l.judgeEntry(r, record, connected, now)
	if connected {
		r.judgePorts(attempt.Steered)
	}
}

// judgeEntry gives the kernel a turn after a failure over an entry that has met no rule, and may lack a NAT that it needs.
func (l *lender) judgeEntry(r *ring, record *bpfRecord, connected bool, now time.Time) {
	followsFailure := r.entryFailed
	r.entryFailed = false
	switch {
	case record.Reserved != 0 && connected:
		r.entriesWork, r.entryStrikes = true, 0
	case record.Reserved != 0 && !r.entriesWork:
		if entry := r.entries[r.bitOf(record.Port)]; entry != nil && entry.decided.IsZero() {
			r.entryFailed = true
			atomic.StoreUint32(&r.shared.KernelsTurn, 1)
		}
	case followsFailure && connected:
		if r.entryStrikes++; r.entryStrikes == maxStrikes {
			l.dropEntries(r, now)
		}
	}
}

// judgePorts takes a connect that passed. The programs have stopped lending after a failure, which may have been the port's fault.
func (r *ring) judgePorts(steered bool) {
	if steered {
		r.portStrikes = 0
	} else if r.isDoubted() {
		r.portStrikes = min(r.portStrikes+1, maxStrikes)
	}
	if !r.isBenched() {
		atomic.StoreUint32(&r.shared.Doubted, 0)
	}
}
