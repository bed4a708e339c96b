package conntrack

import "net/netip"

// Verdict grades the node's headroom.
type Verdict string

// The verdicts. They follow the fullest destination or the conntrack table,
// whichever is fuller.
const (
	OK       Verdict = "ok"
	Warning  Verdict = "warning"  // at least 70% full
	Critical Verdict = "critical" // at least 90% full
	Unknown  Verdict = "unknown"  // accounting is off, or sockets cannot be listed
)

const (
	warningOccupancy  = 0.7
	criticalOccupancy = 0.9
)

// Snapshot is the state of one network namespace. A nil figure is unavailable.
// Lists are never nil. A snapshot shares no memory with another.
type Snapshot struct {
	Source    Accounting `json:"source"` // EBPF, Netlink or Off
	Verdict   Verdict    `json:"verdict"`
	Ports     Ports      `json:"ports"`
	Conntrack Table      `json:"conntrack"`
	Own       Own        `json:"own"`
	Consumers []Consumer `json:"consumers"`
	Findings  []Finding  `json:"findings"`
}

// Ports is the use of ephemeral TCP ports. Counters start at Open.
type Ports struct {
	Range              *[2]uint16 `json:"range"`
	TimeWait           *uint64    `json:"time_wait"`
	Connects           *uint64    `json:"connects"`
	AllocationFailures *uint64    `json:"allocation_failures"`
	// Destinations is the 64 fullest at most, fullest first.
	Destinations []Destination `json:"destinations"`
}

// Destination is the use of ephemeral ports towards one address. Its counters
// start again after it was idle for ten minutes or pushed out of a full map.
type Destination struct {
	Address netip.AddrPort `json:"address"`
	// Used is the ephemeral ports that sockets in any state hold towards Address.
	Used uint64 `json:"used"`
	// Capacity is the ephemeral range less the reserved ports.
	Capacity            uint64   `json:"capacity"`
	Connects            *uint64  `json:"connects"`
	AllocationFailures  *uint64  `json:"allocation_failures"`
	NewEntries          *uint64  `json:"new_conntrack_entries"`
	SecondsToExhaustion *float64 `json:"seconds_to_exhaustion"`
}

// Table is the use of the conntrack table.
type Table struct {
	// Entries is what the kernel holds against Max, so it includes entries that
	// have expired and are not yet collected.
	Entries *uint64 `json:"entries"`
	Max     *uint64 `json:"max"`
	// Drops counts from the creation of the namespace, NewEntries from Open.
	Drops               *uint64  `json:"drops"`
	NewEntries          *uint64  `json:"new_entries"`
	SecondsToExhaustion *float64 `json:"seconds_to_exhaustion"`
}

// Own is the footprint of Options.OwnPorts.
type Own struct {
	// Ports is the ports of the block that a socket or a conntrack entry holds.
	Ports *uint64 `json:"ports"`
	// ConntrackEntries is the unexpired TCP entries that start in the block.
	ConntrackEntries *uint64 `json:"conntrack_entries"`
}

// Consumer is the processes of one name in one cgroup.
type Consumer struct {
	Name               string `json:"name"`
	Cgroup             string `json:"cgroup"`
	Pod                string `json:"pod"`
	Connects           uint64 `json:"connects"`
	AllocationFailures uint64 `json:"allocation_failures"`
}

// Finding is something for an operator to put right.
type Finding struct {
	Severity Verdict `json:"severity"`
	Message  string  `json:"message"`
	Fix      string  `json:"fix"`
}

func emptySnapshot(source Accounting) Snapshot {
	return Snapshot{
		Source:    source,
		Verdict:   Unknown,
		Ports:     Ports{Destinations: []Destination{}},
		Consumers: []Consumer{},
		Findings:  []Finding{},
	}
}

func (s *Snapshot) judge() Verdict {
	var occupancy float64
	if table := s.Conntrack; table.Entries != nil && table.Max != nil && *table.Max > 0 {
		occupancy = float64(*table.Entries) / float64(*table.Max)
	}
	for _, destination := range s.Ports.Destinations {
		if destination.Capacity == 0 {
			return Critical
		}
		occupancy = max(occupancy, float64(destination.Used)/float64(destination.Capacity))
	}
	switch {
	case occupancy >= criticalOccupancy:
		return Critical
	case occupancy >= warningOccupancy:
		return Warning
	case s.Ports.TimeWait == nil:
		return Unknown
	}
	return OK
}
