package socket

import (
	"container/heap"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// hedgeDelay is how long a connect from a reused port may go unanswered before
// a second one joins it. A quarter of the timeout applies if that is less.
const hedgeDelay = 200 * time.Millisecond

// An exchange is a running Plan. It is connecting, with one or two legs, until
// a leg wins; then it is talking, on that leg alone, until it finishes.
type exchange struct {
	Plan
	report Report
	// keepOpen hands the connection over as soon as it is made.
	keepOpen bool
	// closing marks the tail of a graceful exchange, which only waits for the peer's FIN.
	closing bool

	first, hedge *rawSocket // while connecting
	syn          [2]synLeg  // in their place, if it is half open
	mayHedge     bool
	winner       *rawSocket // while talking
	sent         int
	reply        []byte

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
	x.Plan = plan
	x.Destination = netip.AddrPortFrom(plan.Destination.Addr().Unmap(), plan.Destination.Port())
	if addr := x.Destination.Addr(); addr.IsUnspecified() { // the kernel takes it for loopback, and answers from there
		loopback := netip.IPv6Loopback()
		if addr.Is4() {
			loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		x.Destination = netip.AddrPortFrom(loopback, x.Destination.Port())
	}
	return x
}

func (l *Loop) start(x *exchange) {
	x.startedAt = time.Now()
	x.wakeAt = x.Deadline
	var err error
	switch {
	case l.isStopped:
		err = net.ErrClosed
	case !x.Destination.IsValid():
		err = os.NewSyscallError("connect", unix.EDESTADDRREQ)
	case x.Close == HalfOpen:
		err, x.mayHedge = l.launchSYN(x, false, x.startedAt), true
	default:
		x.first, err = l.launch(x, false, x.startedAt)
		x.mayHedge = err == nil && x.first.lease.reused
	}
	if x.mayHedge {
		x.wakeAt = x.startedAt.Add(min(hedgeDelay, x.Deadline.Sub(x.startedAt)/4))
	}
	heap.Push(&l.active, x)
	if err != nil {
		l.finish(x, err)
	}
}

// launch sends a SYN from the first port that will take it.
func (l *Loop) launch(x *exchange, hedge bool, now time.Time) (*rawSocket, error) {
	ports := l.dialer.ports
	for {
		var port lease
		if ports != nil {
			var found bool
			if port, found = ports.take(x.Destination, hedge, now); !found {
				return nil, fmt.Errorf("%w in %v", ErrNoPorts, ports.block)
			}
		}
		s, err := l.connectFrom(port, x)
		switch {
		case err == nil:
			return s, nil
		case errors.Is(err, unix.EADDRINUSE) && ports != nil:
			ports.release(port, endListener, now)
		case !tupleIsTaken(err, x.Destination):
			ports.release(port, endClean, now)
			return nil, err
		case ports == nil:
			return nil, fmt.Errorf("%w in the kernel's ephemeral range: %w", ErrNoPorts, err)
		default:
			ports.release(port, endOccupied, now)
		}
	}
}

func (l *Loop) connectFrom(port lease, x *exchange) (*rawSocket, error) {
	s, err := l.pool.get(poolKey{port.port, x.Destination.Addr().Is6()})
	if err != nil {
		return nil, err
	}
	s.tied = x.Destination.Addr().Zone() != ""
	// The handshake's last ACK then rides on the request or the FIN, or is never
	// sent. A handed-over connection may wait for the peer to speak, so it needs its own.
	if !x.keepOpen || x.Close == Silent {
		setQuickAck(s.fd, 0)
	}
	if err := connect(s.fd, x.Destination); err != nil {
		l.pool.put(s)
		return nil, os.NewSyscallError("connect", err)
	}
	s.exchange, s.lease, s.poll = x, port, l.polls
	x.movedAt = time.Now()
	return s, nil
}

// launchHedge adds the second leg. If it cannot, the first goes on alone.
func (l *Loop) launchHedge(x *exchange, now time.Time) {
	x.mayHedge = false
	x.wakeAt = x.Deadline
	heap.Fix(&l.active, x.heapIndex)
	replaces := x.first != nil && l.dialer.ports.isFrugal()
	if replaces {
		x.report.Untracked = l.abandon(x.first, endForgotten)
		x.first = nil
	}
	hedge, err := l.launch(x, true, now)
	if err == nil {
		x.hedge = hedge
		x.report.SYNsResent++
	} else if replaces {
		l.finish(x, err)
	}
}

// settle acts on the end of one leg's handshake.
func (l *Loop) settle(s *rawSocket, events uint32) {
	x := s.exchange
	if events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		// These two come only after a handshake, from a peer that accepts and resets.
		if errno := pendingError(s.fd); errno != unix.ECONNRESET && errno != unix.EPIPE {
			l.legFailed(s, errno)
			return
		}
	}
	// The kernel may pick the destination's own port, and connect the socket to itself.
	if s.lease.ring == nil && localAddress(s.fd) == x.Destination {
		l.legFailed(s, unix.ECONNREFUSED)
		return
	}
	x.report.Connected, x.report.Retried, x.report.Untracked = true, s == x.hedge, false
	x.report.Connect = time.Since(x.startedAt)
	if x.WantSource {
		x.report.Source = localAddress(s.fd)
	}
	loser := x.hedge
	if s == x.hedge {
		loser = x.first
	}
	x.first, x.hedge, x.winner, x.mayHedge = nil, nil, s, false
	if loser != nil {
		l.abandon(loser, endForgotten)
	}
	l.talk(x, events)
}

// legFailed believes a refusal only from a port with no past: the hedge's, or an unspoiled one.
func (l *Loop) legFailed(s *rawSocket, errno unix.Errno) {
	x := s.exchange
	if s == x.first {
		x.first = nil
	} else {
		x.hedge = nil
	}
	l.abandon(s, endRefused)
	if x.mayHedge {
		l.launchHedge(x, time.Now())
	}
	if x.hedge == nil {
		l.finish(x, os.NewSyscallError("connect", errno))
	}
}

// abandon ends a leg that went wrong, and deletes its conntrack entry. It
// reports whether conntrack is known to have had none.
func (l *Loop) abandon(s *rawSocket, how ending) (untracked bool) {
	source, destination, port := localAddress(s.fd), s.exchange.Destination, s.lease
	// The socket goes first, or its reset would be tracked anew.
	if port.index < pooledAfterFault {
		l.pool.put(s)
	} else {
		l.pool.discard(s)
	}
	return l.dialer.forgetAndRelease(l.dialer.ports, port, source, destination, how)
}

func (d *Dialer) forgetAndRelease(ports *portTable, port lease, source, destination netip.AddrPort, how ending) (untracked bool) {
	found, err := d.forget(source, destination)
	if err != nil {
		how = endStale
	}
	ports.release(port, how, time.Now())
	return err == nil && !found
}

// expire hedges or times out the exchanges whose time has come.
func (l *Loop) expire(now time.Time) {
	for len(l.active) > 0 && !l.active[0].wakeAt.After(now) {
		switch x := l.active[0]; {
		case x.Deadline.After(now) && x.Close == HalfOpen:
			l.resendSYN(x, now)
		case x.Deadline.After(now) && x.mayHedge:
			l.launchHedge(x, now)
		case x.Deadline.After(now):
			x.wakeAt = x.Deadline
			heap.Fix(&l.active, 0)
		default:
			if !x.mayHedge { // or we still owed it a move
				x.report.Silence = max(now.Sub(x.movedAt), 0)
			}
			l.finish(x, os.ErrDeadlineExceeded)
		}
	}
}
