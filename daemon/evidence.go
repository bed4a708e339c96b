package daemon

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/probe"
)

const topConsumers = 5

// reportIncidents gives each new incident its evidence, and logs it so that it outlives the process.
func (g *guard) reportIncidents(ctx context.Context) {
	for ctx.Err() == nil || len(g.incidents.opened) > 0 {
		select {
		case <-ctx.Done():
		case opened := <-g.incidents.opened:
			opened.evidence.Store(g.gather(opened.ID, opened.Reason))
			g.incidents.mu.Lock()
			view := opened.view()
			g.incidents.mu.Unlock()
			g.publish(Event{Incident: &view})
			g.logger.Warn("node incident", "id", view.ID, "reason", view.Reason, "message", view.Message, "started", view.Started,
				"probes", view.Examples, "evidence", logValue(view.Evidence))
		}
	}
}

// gather reads the node afresh, as the last census may be from before the trouble. That takes time, so it never runs on a loop.
func (g *guard) gather(id uint64, reason probe.Reason) *probe.Evidence {
	evidence := &probe.Evidence{Incident: id, Figures: map[string]float64{}, Consumers: []probe.Consumer{}}
	node, counters := g.node.Refresh(), g.Take(time.Now())
	figures := map[string]*uint64{
		"conntrack_entries": counters.Entries, "conntrack_max": counters.Max, "conntrack_drops": counters.Drops,
		"allocation_failures": counters.AllocationFailures, "time_wait": node.Ports.TimeWait,
	}
	if reason == probe.ReasonPortExhaustion && len(node.Ports.Destinations) > 0 {
		fullest := node.Ports.Destinations[0]
		evidence.Destination = fullest.Address.String()
		figures["ports_used"], figures["ports_capacity"] = &fullest.Used, &fullest.Capacity
	}
	if reason == probe.ReasonNoBuffers {
		figures["neighbour_overflows"] = counters.NeighbourOverflows
	}
	if limit := new(syscall.Rlimit); reason == probe.ReasonFDLimit && syscall.Getrlimit(syscall.RLIMIT_NOFILE, limit) == nil {
		figures["descriptors_limit"] = &limit.Cur
		// Since Linux 6.2 this size is the count, and reading it takes no descriptor.
		if open, err := os.Stat("/proc/self/fd"); err == nil && open.Size() > 0 {
			figures["descriptors_open"] = new(uint64(open.Size()))
		}
	}
	for name, figure := range figures {
		if figure != nil {
			evidence.Figures[name] = float64(*figure)
		}
	}
	// Another namespace's ports are not the ones that ran out.
	node.Consumers = slices.DeleteFunc(node.Consumers, func(c conntrack.Consumer) bool {
		return reason == probe.ReasonPortExhaustion && !c.OwnNamespace
	})
	for _, c := range node.Consumers[:min(len(node.Consumers), topConsumers)] {
		evidence.Consumers = append(evidence.Consumers, probe.Consumer{
			Name: c.Name, Cgroup: c.Cgroup, Pod: c.Pod, Connects: c.Connects, AllocationFailures: c.AllocationFailures,
		})
	}
	return evidence
}

// logValue gives each figure a key of its own, in text and in JSON logs.
func logValue(evidence *probe.Evidence) slog.Value {
	attrs := []slog.Attr{slog.String("destination", evidence.Destination)}
	for _, name := range slices.Sorted(maps.Keys(evidence.Figures)) {
		attrs = append(attrs, slog.Uint64(name, uint64(evidence.Figures[name])))
	}
	for i, c := range evidence.Consumers {
		attrs = append(attrs, slog.Group("consumer"+strconv.Itoa(i+1),
			"name", c.Name, "cgroup", c.Cgroup, "pod", c.Pod, "connects", c.Connects, "allocation_failures", c.AllocationFailures))
	}
	return slog.GroupValue(attrs...)
}
