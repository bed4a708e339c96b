package socket

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// longestQueued bounds a SYN's wait for its batch while the loop is busy.
	longestQueued = 500 * time.Microsecond
	maxSources    = 1 << 17
)

// A synLeg is one SYN that awaits its answer. An exchange has a first one and a hedge.
type synLeg struct {
	exchange *exchange // nil once it has ended
	lease    lease
	source   netip.Addr
	sequence uint32
	sentAt   time.Time
}

// synState is a loop's half-open exchanges. Its sockets are open only while they are used.
type synState struct {
	sockets [2]*synSocket // IPv4, IPv6
	// legs finds a leg by its sequence number, which is drawn from a keyed
	// generator: only what answers this very SYN can know it.
	legs    map[uint32]*synLeg
	sources map[netip.Addr]netip.Addr
	// justQueued tells that the last turn did no more than add to a batch.
	justQueued bool
	unsent     []answer
}

func (l *Loop) synSocketFor(destination netip.Addr) (*synSocket, error) {
	slot := &l.syn.sockets[0]
	if destination.Is6() {
		slot = &l.syn.sockets[1]
	}
	if *slot != nil {
		return *slot, nil
	}
	s, err := openSYNSocket(destination.Is6(), l.dialer.synPorts.block)
	if err != nil {
		return nil, err
	}
	if err := watch(l.pool.epoll, s.fd, unix.EPOLLIN); err != nil {
		closeAll(s.fd)
		return nil, err
	}
	if *slot = s; l.syn.legs == nil {
		l.syn.legs, l.syn.sources = make(map[uint32]*synLeg), make(map[netip.Addr]netip.Addr)
	}
	return s, nil
}

// launchSYN queues the first SYN of an exchange, or its hedge.
func (l *Loop) launchSYN(x *exchange, hedge bool, now time.Time) error {
	addr := x.Destination.Addr()
	s, err := l.synSocketFor(addr)
	if err != nil {
		return err
	}
	// The checksum covers the source address, so a hedge asks again in case the route has changed.
	source, known := l.syn.sources[addr]
	if !known || hedge {
		if source, err = sourceAddress(x.Destination); err != nil {
			return err
		}
		if len(l.syn.sources) == maxSources {
			clear(l.syn.sources)
		}
		l.syn.sources[addr] = source
	}
	port, found := l.dialer.synPorts.take(x.Destination, hedge, now)
	if !found {
		return fmt.Errorf("%w in %v", ErrNoPorts, l.dialer.synPorts.block)
	}
	leg := &x.syn[0]
	if hedge {
		leg = &x.syn[1]
	}
	*leg = synLeg{exchange: x, lease: port, source: source, sequence: rand.Uint32()}
	for l.syn.legs[leg.sequence] != nil {
		leg.sequence = rand.Uint32()
	}
	l.syn.legs[leg.sequence] = leg
	l.queueSYN(s, leg, now)
	return nil
}

func (l *Loop) queueSYN(s *synSocket, leg *synLeg, now time.Time) {
	if s.queued == rawBatch {
		l.sendSYNs(s)
	}
	l.syn.justQueued = true
	s.queue(netip.AddrPortFrom(leg.source, leg.lease.port), leg.exchange.Destination, leg.sequence, now)
	leg.exchange.movedAt = now
}

// resendSYN hedges an unanswered SYN, and later repeats the newest one at the kernel's pace.
func (l *Loop) resendSYN(x *exchange, now time.Time) {
	waited := now.Sub(x.startedAt)
	x.wakeAt = earliest(x.Deadline, now.Add(max(waited, time.Second)))
	heap.Fix(&l.active, x.heapIndex)
	x.report.SYNsResent++
	first, hedge := &x.syn[0], &x.syn[1]
	mayHedge := x.mayHedge
	x.mayHedge = false
	if mayHedge && (first.exchange == nil || first.lease.reused) && !l.dialer.synPorts.isFrugal() && l.launchSYN(x, true, now) == nil {
		return
	}
	if hedge.exchange == nil {
		hedge = first
	}
	if s, err := l.synSocketFor(x.Destination.Addr()); err == nil && hedge.exchange != nil {
		movedAt := x.movedAt
		if l.queueSYN(s, hedge, now); !mayHedge {
			x.movedAt = movedAt // the target has had the earlier one all along
		}
	}
}

// flushSYNs sends the batches that should wait no longer, and reports whether there were any.
func (l *Loop) flushSYNs(idle bool, now time.Time) (sent bool) {
	for _, s := range l.syn.sockets {
		if s != nil && s.queued > 0 && (idle || s.queued == rawBatch || now.Sub(s.queuedAt) > longestQueued) {
			l.sendSYNs(s)
			sent = true
		}
	}
	// Handlers run only here, when no batch is being filled or sent.
	for len(l.syn.unsent) > 0 {
		failure := l.syn.unsent[0]
		l.syn.unsent, sent = l.syn.unsent[1:], true
		if leg := l.syn.legs[failure.sequence]; leg != nil {
			l.finish(leg.exchange, os.NewSyscallError("connect", failure.errno))
		}
	}
	return sent
}

func (l *Loop) sendSYNs(s *synSocket) {
	for next, retried := 0, false; next < s.queued; {
		before := time.Now()
		n, errno := s.send(next)
		switch {
		case errno == 0:
			// They left one after another during the call.
			step := time.Since(before) / time.Duration(n)
			for range n {
				if leg := l.syn.legs[s.sequenceOf(next)]; leg != nil {
					leg.sentAt = before
				}
				next, before, retried = next+1, before.Add(step), false
			}
		case errno == unix.EPERM, errno == unix.ENOBUFS:
			next++ // the firewall, conntrack or a queue dropped it; a connect would not be told either
		case !retried:
			retried = true // it may have been the ICMP error of an earlier SYN
		default:
			// An error that comes back as ICMP is told that way, with the SYN that it is about.
			if _, err := sourceAddress(s.destinationOf(next)); err != nil || errno == unix.EAGAIN || errno == unix.ENOMEM {
				l.syn.unsent = append(l.syn.unsent, answer{sequence: s.sequenceOf(next), errno: errno})
			}
			next, retried = next+1, false
		}
	}
	s.queued, l.syn.justQueued = 0, false
}

// readAnswers handles an event of a raw socket.
func (l *Loop) readAnswers(s *synSocket, events uint32) {
	if events&unix.EPOLLERR != 0 {
		l.drain(s, unix.MSG_ERRQUEUE)
	}
	l.drain(s, 0)
}

func (l *Loop) drain(s *synSocket, flags uintptr) {
	for failedBefore := false; ; {
		n, errno := s.receive(flags)
		for i := range n {
			if a, ok := s.answer(i); ok {
				l.answered(a)
			}
		}
		// Any other error is that of an ICMP message, which is in the error queue too.
		// A second in a row comes with an event of its own, or else will never clear.
		if errno == unix.EAGAIN || errno == 0 && n < rawBatch || errno != 0 && failedBefore {
			return
		}
		failedBefore = errno != 0
	}
}

func (l *Loop) answered(a answer) {
	leg := l.syn.legs[a.sequence]
	if leg == nil {
		return
	}
	x, now := leg.exchange, time.Now()
	if a.port != leg.lease.port || a.peer != netip.AddrPortFrom(x.Destination.Addr().WithZone(""), x.Destination.Port()) {
		return
	}
	isHedge := leg == &x.syn[1]
	if a.errno == 0 {
		x.report.Connected, x.report.Retried = true, isHedge || x.report.SYNsResent > 0 && x.syn[1].exchange == nil
		x.report.Connect = now.Sub(x.startedAt)
		// The kernel's stamp is from the wall clock, which may have been set meanwhile.
		if took := a.at.Sub(leg.sentAt); x.report.SYNsResent == 0 && took < x.report.Connect {
			x.report.Connect = max(took, time.Microsecond)
		}
		delete(l.syn.legs, leg.sequence)
		l.dialer.synPorts.release(leg.lease, endClean, now)
		leg.exchange = nil
		l.finish(x, nil)
		return
	}
	confirm := x.mayHedge && leg.lease.reused
	if l.abandonSYN(leg, endRefused); confirm {
		l.resendSYN(x, now)
	}
	if x.syn[1].exchange == nil {
		l.finish(x, os.NewSyscallError("connect", a.errno))
	}
}

func (l *Loop) abandonSYN(leg *synLeg, how ending) (untracked bool) {
	destination := leg.exchange.Destination
	delete(l.syn.legs, leg.sequence)
	if how == endForgotten {
		delete(l.syn.sources, destination.Addr()) // a wrong checksum would be met with silence too
	}
	leg.exchange = nil
	return l.dialer.forgetAndRelease(l.dialer.synPorts, leg.lease, netip.AddrPortFrom(leg.source, leg.lease.port), destination, how)
}

// trimSYN closes the raw sockets that are out of use: each costs every TCP packet of the node a look.
func (l *Loop) trimSYN(all bool) {
	for i, s := range l.syn.sockets {
		if s != nil && (all || !s.used && len(l.syn.legs) == 0) {
			unwatch(l.pool.epoll, s.fd)
			closeAll(s.fd)
			l.syn.sockets[i] = nil
		} else if s != nil {
			s.used = false
		}
	}
}
