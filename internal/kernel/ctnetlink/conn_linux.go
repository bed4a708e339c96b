package ctnetlink

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/ti-mo/conntrack"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/netns"
)

// TCPEstablished is the [Entry.TCPState] of an open connection.
const TCPEstablished = 3

// A Tuple names an entry by its first packet, before any NAT.
type Tuple struct {
	Protocol            uint8
	Source, Destination netip.AddrPort
}

// TCP returns the tuple of a connection.
func TCP(source, destination netip.AddrPort) Tuple {
	return Tuple{unix.IPPROTO_TCP, source, destination}
}

// flow fills in both tuples: the library takes the family from both, and the kernel reads the first.
func (t Tuple) flow() (conntrack.Flow, error) {
	from, to := t.Source.Addr().Unmap().WithZone(""), t.Destination.Addr().Unmap().WithZone("")
	if !from.IsValid() || from.BitLen() != to.BitLen() || t.Source.Port() == 0 || t.Destination.Port() == 0 {
		return conntrack.Flow{}, errors.New("want two addresses of one family, with ports")
	}
	return conntrack.NewFlow(t.Protocol, 0, from, to, t.Source.Port(), t.Destination.Port(), 0, 0), nil
}

// A Conn is a socket for requests that take microseconds. No dump uses it, so
// none delays them. It is safe for concurrent use.
type Conn struct {
	mu   sync.Mutex
	conn *conntrack.Conn
	err  error // why conn is nil
	// plain is the socket of Forget and IsTranslated, which is open while conn is.
	plain int

	cpus   map[uint16]conntrack.Stats // as last read
	losses Losses
}

// Open tries one request. If that is refused, every method returns the refusal:
// on a kernel without ctnetlink, each further request would wait for modprobe.
func Open() *Conn {
	var plain int
	conn, err := dial()
	if err == nil {
		if _, err = conn.Stats(); err == nil {
			netns.InProcess(func() { plain, err = openPlain() })
		}
		if err != nil {
			err = errors.Join(err, conn.Close())
		}
	}
	if err != nil {
		return &Conn{err: fmt.Errorf("conntrack netlink (needs CAP_NET_ADMIN and nf_conntrack_netlink): %w", err)}
	}
	return &Conn{conn: conn, plain: plain}
}

func dial() (conn *conntrack.Conn, err error) {
	netns.InProcess(func() { conn, err = conntrack.Dial(nil) })
	return conn, err
}

// Err returns why no request can be made, or nil.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close frees the socket. A second call is harmless.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.conn
	c.conn, c.err = nil, net.ErrClosed
	if conn == nil {
		return nil
	}
	return errors.Join(conn.Close(), unix.Close(c.plain))
}

// request takes a new socket after a failure, whose reply may yet come and be taken
// for the next one's. If no socket can be had, the old one stays and the next failure tries again.
func (c *Conn) request(send func(*conntrack.Conn) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	err := send(c.conn)
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOMEM) {
		return err
	}
	if conn, err := dial(); err == nil {
		_ = c.conn.Close() // it is of no more use either way
		c.conn = conn
	}
	return err
}

// change sends a request about one entry, and reports false if the answer was the errno no.
func (c *Conn) change(verb string, tuple Tuple, no unix.Errno, send func(*conntrack.Conn, conntrack.Flow) error) (bool, error) {
	flow, err := tuple.flow()
	if err == nil {
		err = c.request(func(conn *conntrack.Conn) error { return send(conn, flow) })
	}
	if err != nil && !errors.Is(err, no) {
		return false, fmt.Errorf("%s %s to %s: %w", verb, tuple.Source, tuple.Destination, err)
	}
	return err == nil, nil
}

// Delete removes an entry, and reports whether there was one.
func (c *Conn) Delete(tuple Tuple) (found bool, err error) {
	return c.change("forget", tuple, unix.ENOENT, (*conntrack.Conn).Delete)
}

// Keep makes an entry assured and established, so that a full table does not evict
// it for as long as life, and a SYN takes it over in place. It reports whether there was one.
func (c *Conn) Keep(tuple Tuple, life time.Duration) (found bool, err error) {
	return c.change("keep", tuple, unix.ENOENT, func(conn *conntrack.Conn, flow conntrack.Flow) error {
		return conn.Update(kept(flow, life))
	})
}

// Create adds an entry as [Conn.Keep] leaves it, with no NAT, or keeps the one
// that is there. It reports false if the table is full.
func (c *Conn) Create(tuple Tuple, life time.Duration) (made bool, err error) {
	return c.change("create", tuple, unix.ENOMEM, func(conn *conntrack.Conn, flow conntrack.Flow) error {
		err := conn.Create(kept(flow, life))
		if errors.Is(err, unix.EEXIST) {
			return conn.Update(kept(flow, life))
		}
		return err
	})
}

func kept(flow conntrack.Flow, life time.Duration) conntrack.Flow {
	flow.Status = keptStatus
	flow.Timeout = uint32(life.Seconds())
	if flow.TupleOrig.Proto.Protocol == unix.IPPROTO_TCP {
		// The low byte is the mask of flags to clear. What the last connection
		// left in them could make the next one's refusal count as invalid.
		const clearAll = 0x00ff
		flow.ProtoInfo.TCP = &conntrack.ProtoInfoTCP{State: TCPEstablished, OriginalFlags: clearAll, ReplyFlags: clearAll}
	}
	return flow
}

// Losses is the kernel's counters of these names, since the namespace was made.
type Losses struct {
	// Drop is packets: those that a full table refused, and those of InsertFailed.
	Drop uint64
	// InsertFailed is packets whose tuple was taken, by a race or for want of a NAT port.
	InsertFailed uint64
	// EarlyDrop is entries that a full table evicted.
	EarlyDrop uint64
}

// Drops returns [Losses.Drop].
func (c *Conn) Drops() (uint64, error) {
	losses, err := c.Losses()
	return losses.Drop, err
}

// Losses reads the counters.
func (c *Conn) Losses() (total Losses, err error) {
	err = c.request(func(conn *conntrack.Conn) error {
		cpus, err := conn.Stats()
		if err != nil {
			return fmt.Errorf("read conntrack statistics: %w", err)
		}
		total = c.addLosses(cpus)
		return nil
	})
	return total, err
}

// addLosses returns the totals. Each CPU's counters have 32 bits, which a flood wraps in hours.
func (c *Conn) addLosses(cpus []conntrack.Stats) Losses {
	if c.cpus == nil {
		c.cpus = make(map[uint16]conntrack.Stats, len(cpus))
	}
	for _, cpu := range cpus {
		last := c.cpus[cpu.CPUID]
		c.losses.Drop += uint64(cpu.Drop - last.Drop)
		c.losses.InsertFailed += uint64(cpu.InsertFailed - last.InsertFailed)
		c.losses.EarlyDrop += uint64(cpu.EarlyDrop - last.EarlyDrop)
		c.cpus[cpu.CPUID] = cpu
	}
	return c.losses
}
