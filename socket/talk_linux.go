package socket

import (
	"container/heap"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// maxReply is the most that a loop reads of one reply.
const maxReply = 16 << 10

// advance acts on an event of a socket in use.
func (l *Loop) advance(s *rawSocket, events uint32) {
	if s == s.exchange.winner {
		l.talk(s.exchange, events)
	} else {
		l.settle(s, events)
	}
}

// talk moves a connected exchange on as far as it can go without waiting.
func (l *Loop) talk(x *exchange, events uint32) {
	switch {
	case x.closing:
		if events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
			l.finish(x, nil)
		}
		return
	case x.keepOpen:
		l.handOver(x)
		return
	case len(x.Request) == 0:
		l.finish(x, nil)
		return
	}
	for x.sent < len(x.Request) {
		n, err := send(x.winner.fd, x.Request[x.sent:])
		if errors.Is(err, unix.EAGAIN) {
			return
		} else if err != nil {
			l.finish(x, os.NewSyscallError("write", err))
			return
		}
		x.sent += n
		x.movedAt = time.Now()
	}
	if events&(unix.EPOLLIN|unix.EPOLLRDHUP|unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		l.read(x)
	}
}

func (l *Loop) read(x *exchange) {
	if x.reply == nil {
		x.reply = l.takeBuffer()
	}
	for {
		n, err := receive(x.winner.fd, x.reply[len(x.reply):maxReply])
		switch {
		case errors.Is(err, unix.EAGAIN):
			// A peer with Nagle's algorithm waits for our ACK before it sends the rest.
			setQuickAck(x.winner.fd, 1)
			return
		case err != nil:
			l.finish(x, os.NewSyscallError("read", err))
			return
		case n == 0:
			l.finish(x, io.EOF)
			return
		}
		x.reply = x.reply[:len(x.reply)+n]
		if step := x.Handler.Receive(x.reply); step == Finish {
			l.finish(x, nil)
			return
		} else if step == HandOver || len(x.reply) == maxReply {
			l.handOver(x)
			return
		}
	}
}

func (l *Loop) takeBuffer() []byte {
	last := len(l.buffers) - 1
	if last < 0 {
		return make([]byte, 0, maxReply)
	}
	buffer := l.buffers[last]
	l.buffers = l.buffers[:last]
	return buffer
}

func (l *Loop) handOver(x *exchange) {
	s := x.winner
	x.winner = nil
	if x.sent > 0 {
		setQuickAck(s.fd, 1)
	}
	var err error
	x.report.Conn, err = newConn(l.pool.detach(s), s.lease, l.dialer.ports, x)
	l.finish(x, err)
}

// finish closes whatever the exchange still holds, and reports.
func (l *Loop) finish(x *exchange, err error) {
	heap.Remove(&l.active, x.heapIndex)
	now := time.Now()
	x.report.Err, x.report.Destination = err, x.Destination
	if x.report.Connected && x.Close != HalfOpen {
		x.report.Response = now.Sub(x.startedAt) - x.report.Connect
	}
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	for _, leg := range [...]*rawSocket{x.first, x.hedge} {
		if leg != nil {
			x.report.SYNsResent += retransmissions(leg.fd)
			x.report.Untracked = l.abandon(leg, endForgotten) || x.report.Untracked
		}
	}
	for i := range x.syn {
		if leg := &x.syn[i]; leg.exchange != nil {
			x.report.Untracked = l.abandonSYN(leg, endForgotten) || x.report.Untracked
		}
	}
	x.report.Untracked = x.report.Untracked && timedOut
	if x.winner != nil {
		l.hangUp(x, timedOut, now)
	}
	if x.reply != nil {
		l.buffers = append(l.buffers, x.reply[:0])
	}
	handler, report := x.Handler, x.report
	*x = exchange{}
	l.spare = append(l.spare, x)
	if handler != nil {
		handler.Done(report)
	}
}

// hangUp ends a connection in its close mode.
func (l *Loop) hangUp(x *exchange, timedOut bool, now time.Time) {
	switch s, port := x.winner, x.winner.lease; {
	case x.closing:
		beforeClose(s.fd, Graceful, true)
		l.pool.discard(s)
		if timedOut {
			l.dialer.ports.release(port, endStale, now)
		} else {
			l.dialer.ports.release(port, endClean, now)
		}
	case x.Close == Graceful:
		// Only a reset could clear a half-closed tuple, so the port stays taken until the peer closes too.
		sendFIN(s.fd)
		tail := l.newExchange(Plan{Deadline: now.Add(uncleanRest)})
		tail.closing, tail.winner, tail.wakeAt, s.exchange = true, s, tail.Deadline, tail
		heap.Push(&l.active, tail)
	case timedOut:
		l.abandon(s, endForgotten)
	default:
		beforeClose(s.fd, x.Close, x.sent > 0)
		l.pool.put(s)
		l.dialer.ports.release(port, endClean, now)
	}
}

// beforeClose prepares a socket with linger 0 for its close mode.
func beforeClose(fd int, mode CloseMode, hasSent bool) {
	switch {
	case mode == Graceful:
		_ = setLinger(fd, false) // at worst it ends with a reset
	case mode == Abort && !hasSent:
		// Without this, servers log the reset as a failed read of a request.
		sendFIN(fd)
	}
}
