package socket

import (
	"net"
	"net/netip"
	"time"
)

// A Plan is one connection for a [Loop] to make: connect, send the request if
// there is one, read until the handler has seen enough, and close.
type Plan struct {
	Destination netip.AddrPort
	// Deadline covers the whole exchange.
	Deadline time.Time
	Close    CloseMode
	// Request must not change while the exchange runs. If it is empty, the
	// exchange ends as soon as it is connected.
	Request []byte
	Handler Handler
}

// A Handler is called on the loop's goroutine, and must not block.
type Handler interface {
	// Receive gets all of the reply so far, which is valid only during the call.
	Receive(reply []byte) Step
	// Done is called once, last.
	Done(Report)
}

// Step is what a [Handler] wants next.
type Step uint8

// The steps.
const (
	// Finish closes the connection.
	Finish Step = iota
	// ReadMore waits for more of the reply. If the peer closes instead, the
	// report's error is [io.EOF]. Past 16 KiB of reply it acts as HandOver.
	ReadMore
	// HandOver puts the connection in the report, to be read from its first byte again.
	HandOver
)

// A Report tells how an exchange or a connect went.
type Report struct {
	// Err is nil if it ended as planned. It wraps the errno, [ErrNoPorts], a
	// [net.DNSError], or [os.ErrDeadlineExceeded].
	Err error
	// Conn is the open connection, if one was asked for. The receiver closes it.
	Conn net.Conn
	// Destination is the address that was dialled, if it came to that.
	Destination netip.AddrPort
	// Connected tells whether the handshake completed.
	Connected bool
	// Retried tells that the first port failed, and a second one connected.
	Retried bool
	// Untracked tells that a connect timed out, and conntrack had no entry for it.
	Untracked bool
	// SYNsResent counts the SYNs after the first, if the connect timed out.
	SYNsResent int
	// Connect is how long the handshake took.
	Connect time.Duration
	// Response is the time from the handshake to the end.
	Response time.Duration
	// Silence is, after a timeout, how long the peer had had since our last
	// move. It is short if it was this process that was held up.
	Silence time.Duration
}
