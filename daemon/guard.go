package daemon

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

const (
	// The counters are read this often, which is how well "during the attempt" is known.
	calmInterval    = 2 * time.Second
	pressedInterval = 100 * time.Millisecond

	// The daemon holds back from the first share of the conntrack table until it is under the second.
	pressedAbove, relievedBelow = 0.9, 0.8
	slowedPeriod                = time.Second
	holdingBack                 = "The conntrack table is nearly full, so nolinger avoids new entries, and slows to 1s the sub-second probes that would add them."

	// foreignRest is for data paths that keep connection state of their own, where
	// reuse of a port within a second is reported to race.
	foreignRest = 2 * time.Second
)

// nodeReader is what the guard needs of a [conntrack.Monitor].
type nodeReader interface {
	Counters() conntrack.Counters
	Drops() (uint64, error)
	DataPaths() []string
	Refresh() conntrack.Snapshot
}

// The guard watches the node: it tells the node's faults from a target's, keeps
// the incidents, and holds the daemon back when the node is near a limit.
type guard struct {
	node       nodeReader
	ports      socket.Options
	logger     *slog.Logger
	setCaution func(socket.Caution)
	publish    func(Event)

	drops, overflows troubleCounter
	lacksNeighbour   func(netip.Addr) bool
	incidents        incidentLog
	pressed          atomic.Bool
	pressedAt        atomic.Pointer[time.Time] // the last look that found the table nearly full
	canForget        bool

	// These belong to watch.
	lookedAt           time.Time
	allocationFailures uint64
	dataPaths          []string
}

func newGuard(node nodeReader, options Options, setCaution func(socket.Caution), publish func(Event)) *guard {
	g := &guard{
		node: node, ports: options.Socket, logger: options.Logger, setCaution: setCaution, publish: publish,
		drops:          troubleCounter{read: node.Drops},
		overflows:      troubleCounter{read: neighbourOverflows},
		lacksNeighbour: lacksNeighbour,
		incidents:      incidentLog{opened: make(chan *incident, maxIncidents)},
	}
	_, err := node.Drops() // it takes the same privilege as deleting an entry
	g.canForget = err == nil
	return g
}

func (g *guard) watch(ctx context.Context) {
	for {
		interval := calmInterval
		if g.pressed.Load() {
			interval = pressedInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			g.look(time.Now())
		}
	}
}

// look reads the node's counters and acts on them. The first look only sets their baselines.
func (g *guard) look(now time.Time) {
	counters := g.node.Counters()
	fill, known := tableFill(counters)
	if pressed := fill >= pressedAbove || g.pressed.Load() && fill >= relievedBelow; known && g.pressed.Swap(pressed) != pressed {
		if pressed {
			g.logger.Warn(holdingBack, "entries", *counters.Entries, "max", *counters.Max)
		} else {
			g.logger.Info("the conntrack table has room again, so probes run at full rate")
		}
	}
	if g.pressed.Load() {
		g.pressedAt.Store(&now)
	}
	g.setCaution(socket.Caution{Rest: g.restForDataPaths(), Frugal: g.pressed.Load()})

	// Trouble that hits only other processes is an incident too.
	if g.drops.roseSince(g.lookedAt, now) && g.pressed.Load() {
		g.incidents.note(probe.ReasonConntrackFull, "the node's conntrack table was full, and packets were dropped", now)
	}
	if g.overflows.roseSince(g.lookedAt, now) {
		g.incidents.note(probe.ReasonNoBuffers, "the node's neighbour table was full, and packets were dropped", now)
	}
	if failures := counters.AllocationFailures; failures != nil && *failures > g.allocationFailures {
		g.allocationFailures = *failures
		g.incidents.note(probe.ReasonPortExhaustion, "connects on this node found no free port", now)
	}
	g.lookedAt = now
}

func tableFill(counters conntrack.Counters) (share float64, known bool) {
	if counters.Entries == nil || counters.Max == nil || *counters.Max == 0 {
		return 0, false
	}
	return float64(*counters.Entries) / float64(*counters.Max), true
}

func (g *guard) restForDataPaths() time.Duration {
	paths := g.node.DataPaths()
	if len(paths) == 0 || g.ports.PortRest > 0 || g.ports.KernelPorts {
		return 0
	}
	if !slices.Equal(paths, g.dataPaths) {
		g.dataPaths = paths
		g.logger.Info("ports rest for longer, as this data path keeps connection state of its own", "data_paths", paths, "rest", foreignRest)
	}
	return foreignRest
}

// leastGap is the least time from one run of a probe to its next. A probe on a
// reused port adds no entry, so only the others are ever slowed.
func (g *guard) leastGap(spec *probe.Spec, last probe.Result) time.Duration {
	if !g.pressed.Load() || spec.Protocol == probe.Exec {
		return 0
	}
	if g.ports.KernelPorts || g.ports.PortRest > spec.Period || !g.canForget && !last.Outcome.Passed() && last.Connect == 0 {
		return slowedPeriod
	}
	return 0
}
