package conntrack

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nolinger/nolinger/bpf"
	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/kernel/netns"
)

// Monitor reads the kernel's figures. Make one with [Open]. It is safe for concurrent use.
type Monitor struct {
	ownPorts [2]uint16
	logger   *slog.Logger
	control  *ctnetlink.Conn
	paths    dataPaths
	// counting is the programs while they count connects, for use without mu.
	counting atomic.Pointer[bpf.Set]

	mu              sync.Mutex // guards what follows; held during a census
	source          Accounting // Off once closed
	programs        *bpf.Set   // nil unless source is EBPF
	canDump         bool
	census          *census
	censusErr       error
	censusPace      pace
	socketsAtCensus uint64
	watched         time.Time        // when Run last read
	others          map[uint64]other // by cookie
	sweepPace       pace
	othersPace      pace
	cgroups         cgroupPaths
	overflow        Overflow
	pulse           pulse
	pressed         bool // a limit was near at the last reading
	entries         *tableDump
	entriesPace     pace
	connects        uint64
	logged          map[string]bool
}

// Open starts accounting. Only EBPF fails for lack of privilege; the other
// modes log once what they cannot read, and why. The caller must close the monitor.
func Open(options Options) (*Monitor, error) {
	mode := cmp.Or(options.Accounting, Auto)
	if mode != Auto && mode != EBPF && mode != Netlink && mode != Off {
		return nil, fmt.Errorf("unknown accounting mode %q: want auto, ebpf, netlink or off", mode)
	}
	if low, high := options.OwnPorts[0], options.OwnPorts[1]; low > high || (low == 0 && high != 0) {
		return nil, fmt.Errorf("own ports %d-%d are not a range of ports", low, high)
	}
	m := &Monitor{
		ownPorts: options.OwnPorts,
		logger:   cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		source:   mode,
		logged:   map[string]bool{},
	}
	var err error
	netns.InProcess(func() { err = m.open() })
	if err != nil {
		return nil, err
	}
	m.pulse.take(time.Now(), m.Counters())
	return m, nil
}

func (m *Monitor) open() error {
	if m.source == Auto || m.source == EBPF {
		if err := m.loadPrograms(); err != nil {
			return err
		}
	}
	m.control = ctnetlink.Open()
	m.canDump = m.available("conntrack drops, own conntrack entries and removal of stale entries", m.control.Err())
	return nil
}

func (m *Monitor) loadPrograms() error {
	defer debug.FreeOSMemory() // loading parses the kernel's types, which is megabytes
	programs, err := bpf.Load()
	if err == nil && programs.Missing(bpf.Connects) != nil && m.source == EBPF {
		err = errors.Join(programs.Missing(bpf.Connects), programs.Close())
	}
	if err != nil && m.source == EBPF {
		return fmt.Errorf("eBPF accounting: %w", err)
	}
	if !m.available("eBPF counts of connects, failed port allocations and new conntrack entries; netlink gives the rest", err) {
		m.source = Netlink
		return nil
	}
	m.source, m.programs = EBPF, programs
	if m.has(bpf.Connects) {
		m.counting.Store(programs)
	}
	m.available("connects and failed port allocations", programs.Missing(bpf.Connects))
	m.available("new conntrack entries", programs.Missing(bpf.Entries))
	return nil
}

// available reports whether err is nil, and logs the first failure of each kind.
func (m *Monitor) available(what string, err error) bool {
	if err != nil && !m.logged[what] {
		m.logged[what] = true
		m.logger.Warn("accounting is partial", "missing", what, "cause", err)
	}
	return err == nil
}

// Refresh reads everything now, whatever it costs.
func (m *Monitor) Refresh() Snapshot { return m.read(freshness{}, true) }

// Snapshot reads the counters now. It repeats the socket census and the table
// dump if they are over a second old, but gives the census at most 1% of a
// core, and the dump and the other namespaces 0.5% each.
func (m *Monitor) Snapshot() Snapshot { return m.read(onDemand, true) }

// Close detaches the eBPF programs and closes the netlink socket. Afterwards
// snapshots are empty, and Forget and Drops fail. A second call is harmless.
func (m *Monitor) Close() error {
	err := m.control.Close()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counting.Store(nil)
	if m.programs != nil {
		err = errors.Join(err, m.programs.Close())
	}
	m.source, m.programs = Off, nil
	return err
}
