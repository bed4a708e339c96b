package conntrack

import (
	"net/netip"
	"time"

	"github.com/nolinger/nolinger/bpf"
)

// idleKeyLife is how long the eBPF maps keep a key that sees no connect.
const idleKeyLife = 10 * time.Minute

func (m *Monitor) read(want freshness, withDump bool) Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot := emptySnapshot(m.source)
	if m.source == Off {
		return snapshot
	}
	inProcessNamespace(func() {
		m.censusPace.run(want, m.retakeCensus)
		if withDump && m.canDump && m.hasOwnPorts() {
			m.entriesPace.run(want, m.recountEntries)
		}
		m.fillTable(&snapshot.Conntrack)
	})
	m.fillTotals(&snapshot)
	m.fillPorts(&snapshot.Ports)
	m.fillOwn(&snapshot.Own)
	snapshot.Verdict = snapshot.judge()
	return snapshot
}

func (m *Monitor) hasOwnPorts() bool { return m.ownPorts != [2]uint16{} }

func (m *Monitor) has(program bpf.Program) bool {
	return m.programs != nil && m.programs.Missing(program) == nil
}

func (m *Monitor) retakeCensus() {
	var err error
	m.census = nil
	if m.programs != nil {
		m.sweep()
		m.census, err = takeCensus(m.programs.Sockets, m.ownPorts)
		m.available("the eBPF socket census; netlink takes it instead", err)
	}
	if m.census == nil {
		m.census, err = takeCensus(func(visit func(bpf.Socket)) error {
			return listSockets(hashedStates, visit)
		}, m.ownPorts)
	}
	if m.available("ports in use and TIME_WAIT sockets", err) && m.hasOwnPorts() {
		// Between probes a pooled socket is bound and in no connection table.
		m.available("own ports that are idle", listSockets(boundStates, func(socket bpf.Socket) {
			if within(m.ownPorts, socket.LocalPort) {
				m.census.own.add(socket.LocalPort)
			}
		}))
	}
}

func (m *Monitor) sweep() {
	_, err := m.programs.Sweep(idleKeyLife)
	m.available("ageing of the eBPF maps", err)
}

func (m *Monitor) recountEntries() {
	var err error
	m.entries, err = countOwnEntries(m.ownPorts)
	m.available("own conntrack entries", err)
}

func (m *Monitor) fillTable(table *Table) {
	var err error
	table.Entries, err = readSysctl("netfilter/nf_conntrack_count")
	if m.available("the size of the conntrack table", err) {
		table.Max, err = readSysctl("netfilter/nf_conntrack_max")
		m.available("the limit of the conntrack table", err)
	}
	if !m.canDump {
		return
	}
	if drops, err := m.Drops(); m.available("conntrack drops", err) {
		table.Drops = &drops
	}
}

func (m *Monitor) fillTotals(snapshot *Snapshot) {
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

func (m *Monitor) fillPorts(ports *Ports) {
	if m.census == nil {
		return
	}
	ports.Range, ports.TimeWait = new(m.census.bounds), new(m.census.timeWait)
	listed := m.census.fullest
	if m.programs != nil {
		if counted, err := m.withCounts(listed); m.available("eBPF counts per destination", err) {
			listed = counted
		}
	}
	for _, destination := range listed {
		destination.Capacity = m.census.capacity
		ports.Destinations = append(ports.Destinations, destination)
	}
}

// withCounts adds the eBPF counts to the census's destinations, and fills the
// list up with those that were dialled and hold no port.
func (m *Monitor) withCounts(fullest []Destination) ([]Destination, error) {
	held := make(map[netip.AddrPort]bpf.Counts, len(fullest))
	for _, destination := range fullest {
		held[destination.Address] = bpf.Counts{}
	}
	var list ranking
	err := m.programs.Destinations(func(key bpf.Destination, counts bpf.Counts) {
		if key.Namespace != m.programs.Namespace() {
			return
		}
		if _, ok := held[key.Address]; ok {
			held[key.Address] = counts
		} else if counts.Connects > 0 || counts.AllocationFailures > 0 {
			list.offer(m.counted(Destination{Address: key.Address}, counts))
		}
	})
	for _, destination := range fullest {
		list.offer(m.counted(destination, held[destination.Address]))
	}
	return list, err
}

func (m *Monitor) counted(destination Destination, counts bpf.Counts) Destination {
	if m.has(bpf.Connects) {
		destination.Connects, destination.AllocationFailures = &counts.Connects, &counts.AllocationFailures
	}
	if m.has(bpf.Entries) {
		destination.NewEntries = &counts.NewEntries
	}
	return destination
}

func (m *Monitor) fillOwn(own *Own) {
	var ports portSet
	if m.entries != nil {
		own.ConntrackEntries = new(m.entries.count)
		ports = m.entries.ports
	}
	if m.census != nil && m.hasOwnPorts() {
		for i, word := range m.census.own {
			ports[i] |= word
		}
		own.Ports = new(ports.count())
	}
}
