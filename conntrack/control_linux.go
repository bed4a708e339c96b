package conntrack

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	ctnetlink "github.com/ti-mo/conntrack"
	"golang.org/x/sys/unix"
)

// control is the netlink socket for requests that take microseconds. No dump
// uses it, so none delays them.
type control struct {
	mu   sync.Mutex
	conn *ctnetlink.Conn
	err  error // why conn is nil

	cpuDrops map[uint16]uint32 // as last read
	drops    uint64
}

// open tries one request and keeps a refusal: on a kernel without ctnetlink,
// every further request would wait for modprobe.
func (c *control) open() error {
	conn, err := ctnetlink.Dial(nil)
	if err == nil {
		if _, err = conn.Stats(); err != nil {
			err = errors.Join(err, conn.Close())
		}
	}
	if err != nil {
		c.err = fmt.Errorf("conntrack netlink (needs CAP_NET_ADMIN and nf_conntrack_netlink): %w", err)
		return c.err
	}
	c.conn = conn
	return nil
}

// reopen follows a failed request, whose reply may yet come and be taken for the
// next one's. If no socket can be had, the old one stays and the next failure tries again.
func (c *control) reopen() {
	inProcessNamespace(func() {
		if conn, err := ctnetlink.Dial(nil); err == nil {
			_ = c.conn.Close() // it is of no more use either way
			c.conn = conn
		}
	})
}

// addDrops returns the total. Each CPU's counter has 32 bits, which a flood wraps in hours.
func (c *control) addDrops(cpus []ctnetlink.Stats) uint64 {
	if c.cpuDrops == nil {
		c.cpuDrops = make(map[uint16]uint32, len(cpus))
	}
	for _, cpu := range cpus {
		c.drops += uint64(cpu.Drop - c.cpuDrops[cpu.CPUID])
		c.cpuDrops[cpu.CPUID] = cpu.Drop
	}
	return c.drops
}

func (c *control) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.conn
	c.conn, c.err = nil, net.ErrClosed
	if conn == nil {
		return nil
	}
	return conn.Close()
}

// Forget deletes the conntrack entry of the TCP connection from source to
// destination, as dialled before any NAT, and reports whether there was one. It
// never waits for a census. It needs CAP_NET_ADMIN, and sees zone 0 only.
func (m *Monitor) Forget(source, destination netip.AddrPort) (found bool, err error) {
	from, to := source.Addr().Unmap().WithZone(""), destination.Addr().Unmap().WithZone("")
	if !from.IsValid() || from.BitLen() != to.BitLen() || source.Port() == 0 || destination.Port() == 0 {
		return false, fmt.Errorf("forget %s to %s: want two addresses of one family, with ports", source, destination)
	}
	// The library takes the family from both tuples; the kernel reads the first.
	flow := ctnetlink.NewFlow(unix.IPPROTO_TCP, 0, from, to, source.Port(), destination.Port(), 0, 0)

	m.control.mu.Lock()
	defer m.control.mu.Unlock()
	if m.control.err != nil {
		return false, m.control.err
	}
	if err := m.control.conn.Delete(flow); errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		m.control.reopen()
		return false, fmt.Errorf("forget %s to %s: %w", source, destination, err)
	}
	return true, nil
}

// Drops returns the packets that conntrack has dropped in this namespace for
// want of an entry: those that a full table refused, and the few that lost a
// race for one tuple. The count starts with the namespace and never falls. Drops
// never waits for a census. It needs CAP_NET_ADMIN.
func (m *Monitor) Drops() (uint64, error) {
	m.control.mu.Lock()
	defer m.control.mu.Unlock()
	if m.control.err != nil {
		return 0, m.control.err
	}
	cpus, err := m.control.conn.Stats()
	if err != nil {
		m.control.reopen()
		return 0, fmt.Errorf("read conntrack statistics: %w", err)
	}
	return m.control.addDrops(cpus), nil
}
