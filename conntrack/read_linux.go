package conntrack

import (
	"errors"
	"maps"
	"syscall"
	"time"

	"github.com/nolinger/nolinger/bpf"
	"github.com/nolinger/nolinger/internal/kernel/netns"
	"github.com/nolinger/nolinger/internal/kernel/sockdiag"
)

// idleKeyLife is how long the eBPF maps keep a key that sees no connect.
const idleKeyLife = 10 * time.Minute

// read leaves out what only a request needs unless it is thorough.
func (m *Monitor) read(want freshness, thorough bool) Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot := emptySnapshot(m.source)
	if m.source == Off {
		return snapshot
	}
	snapshot.DataPaths = m.DataPaths()
	slow := everyMinute
	if thorough {
		slow = want
	}
	var attribute bool
	netns.InProcess(func() {
		m.censusPace.run(want, m.retakeCensus)
		if m.programs != nil {
			m.sweepPace.run(slow.sparing(), m.sweep)
		}
		if m.pulse.filling() {
			slow = want
		}
		if m.canDump {
			m.entriesPace.run(slow.sparing(), m.recountEntries)
		}
		m.fillTable(&snapshot.Conntrack)
		// Unasked, the maps are read only to name a culprit in the log.
		if attribute = thorough || recent(m.pulse.failed) || m.census.troubled(); attribute {
			m.fillConsumers(&snapshot, want, thorough)
		}
	})
	m.fillTotals(&snapshot)
	m.fillPorts(&snapshot.Ports, attribute)
	m.fillOwn(&snapshot.Own)
	m.pressed = snapshot.judge(m.circumstances())
	if !thorough {
		m.watched = time.Now()
	}
	return snapshot
}

func (m *Monitor) circumstances() circumstances {
	c := circumstances{failed: recent(m.pulse.failed), refused: recent(m.pulse.refused), dropped: recent(m.pulse.dropped)}
	c.starved = errors.Is(m.censusErr, syscall.EMFILE) || errors.Is(m.censusErr, syscall.ENFILE)
	if m.census != nil {
		c.capacity, c.reusing = m.census.capacity, m.census.reuse.mode == 1 && m.census.reuse.timestamps
	}
	return c
}

func (m *Monitor) hasOwnPorts() bool { return m.ownPorts != [2]uint16{} }

func (m *Monitor) has(program bpf.Program) bool {
	return m.programs != nil && m.programs.Missing(program) == nil
}

func (m *Monitor) retakeCensus() {
	var err error
	previous := m.census
	m.census, m.socketsAtCensus = nil, countSockets()
	if m.programs != nil {
		m.census, err = takeCensus(m.programs, m.ownPorts, previous)
		m.available("the eBPF socket census; netlink takes it instead", err)
	}
	if m.census == nil {
		m.census, err = takeCensus(nil, m.ownPorts, previous)
	}
	m.censusErr = err
	if m.available("ports in use and TIME_WAIT sockets", err) && m.hasOwnPorts() {
		// Between probes a pooled socket is bound and in no connection table.
		m.available("own ports that are idle", listSockets(sockdiag.Bound, func(socket bpf.Socket) {
			if within(m.ownPorts, socket.LocalPort) {
				m.census.own.add(socket.LocalPort)
			}
		}))
	}
}

func (m *Monitor) sweep() {
	lost, err := m.programs.Sweep(idleKeyLife)
	if m.available("ageing of the eBPF maps", err) {
		m.overflow = Overflow{&lost.Destinations, &lost.Consumers}
	}
}

func (m *Monitor) recountEntries() {
	var err error
	m.entries, err = dumpTable(m.ownPorts, m.entries)
	m.available("conntrack states and own conntrack entries", err)
}

func (m *Monitor) fillTable(table *Table) {
	counters := m.Counters()
	m.pulse.take(time.Now(), counters)
	table.Entries, table.Max, table.Drops = clone(counters.Entries), clone(counters.Max), clone(counters.Drops)
	if table.Entries == nil {
		_, err := readSysctl("netfilter/nf_conntrack_count")
		m.available("the size of the conntrack table", err)
	}
	if m.entries == nil {
		return
	}
	table.States = maps.Clone(m.entries.states)
	if limit := orZero(table.Max); limit > 0 {
		// A dump from before a flush must not go on saying that the table is full.
		live := min(m.entries.live, orZero(table.Entries))
		table.SecondsToExhaustion = forecastTable(m.entries.growing, live, time.Since(m.entriesPace.taken), m.pulse.entries, limit)
	}
}

func (m *Monitor) fillTotals(snapshot *Snapshot) {
	for _, program := range []bpf.Program{bpf.Connects, bpf.Census, bpf.Entries} {
		snapshot.Programs[string(program)] = m.has(program)
	}
	snapshot.Overflow = Overflow{clone(m.overflow.Destinations), clone(m.overflow.Consumers)}
	if m.programs == nil {
		return
	}
	totals, err := m.programs.Totals()
	if !m.available("eBPF totals", err) {
		return
	}
	// A connect that was looking for a port last time may have failed since,
	// and a counter that falls reads as a restart.
	m.connects = max(m.connects, totals.Connects)
	if m.has(bpf.Connects) {
		snapshot.Ports.Connects = new(m.connects)
		snapshot.Ports.AllocationFailures = &totals.AllocationFailures
	}
	if m.has(bpf.Entries) {
		snapshot.Conntrack.NewEntries = &totals.NewEntries
	}
}

func (m *Monitor) fillPorts(ports *Ports, attribute bool) {
	if m.census == nil {
		return
	}
	ports.Range, ports.TimeWait = new(m.census.ephemeral.bounds), new(m.census.timeWait)
	listed := m.census.fullest
	if m.programs != nil && attribute {
		listed = m.rankDestinations(m.programs.Namespace())[m.programs.Namespace()]
	}
	for _, destination := range listed {
		destination.Capacity, destination.SecondsToExhaustion = m.census.capacity, clone(destination.SecondsToExhaustion)
		ports.Destinations = append(ports.Destinations, destination)
	}
}

func (m *Monitor) fillOwn(own *Own) {
	var ports portSet
	if m.entries != nil && m.hasOwnPorts() {
		own.ConntrackEntries = new(m.entries.own)
		ports = m.entries.ports
	}
	if m.census != nil && m.hasOwnPorts() {
		for i, word := range m.census.own {
			ports[i] |= word
		}
		own.Ports = new(ports.count())
	}
}
