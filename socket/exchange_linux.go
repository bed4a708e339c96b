package socket

import (
	"container/heap"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/ports"
)

// An exchangeState is how far an exchange has come. Only its loop moves it, and only so:
//
//	idle ──► connecting ──► retried ──► talking ──► finished ──► idle
//	  │           ├► replacing ─┘          ▲           ▲
//	  │           └────────────────────────┘           │
//	  └────► closing or listening ─────────────────────┘
//
// A failure, the deadline or a cancellation leads to finished from any state.
type exchangeState uint8

const (
	idle       exchangeState = iota // among the loop's spares
	connecting                      // one SYN is out, and the loop owes it a retry
	replacing                       // the first leg is gone, and the hedge waits for its entry to go too
	retried                         // no further leg will be added
	talking                         // a leg has won, and is the only one
	closing                         // the tail of a graceful exchange, which waits for the peer's FIN
	listening                       // the tail of one that sends nothing, which waits for the peer's greeting
	finished                        // reported as soon as its conntrack entries have been deleted
)

// An exchange is a running Plan.
type exchange struct {
	Plan
	report    Report
	state     exchangeState
	transport transport
	// keepOpen hands the connection over as soon as it is made.
	keepOpen bool

	first, hedge leg
	hedges       int // 0 or 1
	winner       *leg
	sent         int
	reply        []byte
	// deleting counts its conntrack entries that are being deleted.
	deleting int

	startedAt time.Time
	movedAt   time.Time // our last connect or send
	wakeAt    time.Time
	heapIndex int
}

// Start begins an exchange. It must be called on the loop's goroutine: from the
// tick, a handler or a posted function. It may call the handler's Done before it returns.
func (l *Loop) Start(plan Plan) { l.start(l.newExchange(plan)) }

func (l *Loop) newExchange(plan Plan) *exchange {
	var x *exchange
	if last := len(l.spare) - 1; last >= 0 {
		x, l.spare = l.spare[last], l.spare[:last]
	} else {
		x = new(exchange)
	}
	if x.Plan, x.transport = plan, &l.kernel; plan.Close == HalfOpen {
		x.transport = &l.syn
	}
	addr := plan.Destination.Addr().Unmap()
	if addr == netip.IPv4Unspecified() { // the kernel takes it for loopback, and answers from there
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if addr.IsUnspecified() {
		addr = netip.IPv6Loopback()
	}
	x.Destination = netip.AddrPortFrom(addr, plan.Destination.Port())
	return x
}

func (l *Loop) start(x *exchange) {
	x.state, x.startedAt = connecting, time.Now()
	x.wakeAt = x.startedAt.Add(min(hedgeDelay, x.Deadline.Sub(x.startedAt)/4))
	heap.Push(&l.active, x)
	var err error
	switch {
	case l.isStopped:
		err = net.ErrClosed
	case !x.Destination.IsValid():
		err = os.NewSyscallError("connect", unix.EDESTADDRREQ)
	default:
		err = l.launch(x, &x.first, x.startedAt)
	}
	if err != nil {
		l.finish(x, err)
	}
}

func (l *Loop) wakeAt(x *exchange, at time.Time) {
	x.wakeAt = earliest(x.Deadline, at)
	heap.Fix(&l.active, x.heapIndex)
}

// expire retries or times out the exchanges whose time has come.
func (l *Loop) expire(now time.Time) {
	for len(l.active) > 0 && !l.active[0].wakeAt.After(now) {
		switch x := l.active[0]; {
		case !x.Deadline.After(now):
			if x.state != connecting && x.state != replacing { // or we still owed it a move
				x.report.Silence = max(now.Sub(x.movedAt), 0)
			}
			l.finish(x, os.ErrDeadlineExceeded)
		case x.state == talking, x.state == replacing:
			l.wakeAt(x, x.Deadline)
		default:
			l.retry(x, now)
		}
	}
}

// finish closes whatever the exchange still holds.
func (l *Loop) finish(x *exchange, err error) {
	heap.Remove(&l.active, x.heapIndex)
	now := time.Now()
	x.report.Err, x.report.Destination = err, x.Destination
	if x.winner != nil {
		x.transport.hangUp(x.winner, now)
	}
	for _, leg := range [...]*leg{&x.first, &x.hedge} {
		if leg.exchange != nil && leg != x.winner {
			x.report.SYNsResent += x.transport.resent(leg)
			x.report.Source = x.transport.source(leg)
			l.abandon(leg, ports.Forgotten)
		}
	}
	if x.reply != nil {
		l.buffers = append(l.buffers, x.reply[:0])
	}
	x.state = finished
	l.deliver(x)
}

func (x *exchange) timedOut() bool { return errors.Is(x.report.Err, os.ErrDeadlineExceeded) }

// deliver reports a finished exchange, unless a deletion may still add to the report.
func (l *Loop) deliver(x *exchange) {
	if x.state != finished || x.deleting > 0 {
		return
	}
	handler, report := x.Handler, x.report
	report.Untracked = report.Untracked && !report.Connected && x.timedOut()
	*x = exchange{}
	l.spare = append(l.spare, x)
	if handler != nil {
		handler.Done(report)
	}
}

// exchangeHeap orders running exchanges by when they next need the loop.
type exchangeHeap []*exchange

func (h exchangeHeap) Len() int           { return len(h) }
func (h exchangeHeap) Less(i, j int) bool { return h[i].wakeAt.Before(h[j].wakeAt) }

func (h exchangeHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *exchangeHeap) Push(item any) {
	x, _ := item.(*exchange)
	x.heapIndex = len(*h)
	*h = append(*h, x)
}

func (h *exchangeHeap) Pop() any {
	last := len(*h) - 1
	x := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return x
}
