package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nolinger/nolinger/daemon"
)

// maxDestinations caps the destinations that get series, fullest first.
const maxDestinations = 20

var (
	nodeFamilies families

	accountingInfo     = nodeFamilies.gauge("nolinger_accounting_info", "Always 1; the label says where the node's figures come from.", "source")
	timeWait           = nodeFamilies.gauge("nolinger_time_wait_sockets", "Sockets in TIME_WAIT.")
	connects           = nodeFamilies.counter("nolinger_connects_total", "Outgoing TCP connects of all processes. Needs eBPF.")
	allocationFailures = nodeFamilies.counter("nolinger_port_allocation_failures_total", "Connects that found no free port. Needs eBPF.")
	portsUsed          = nodeFamilies.gauge("nolinger_destination_ports_used", "Ephemeral ports held towards each of the 20 fullest destinations.", "destination")
	portsCapacity      = nodeFamilies.gauge("nolinger_destination_ports_capacity", "Ephemeral ports that can be held towards a destination.", "destination")
	tableEntries       = nodeFamilies.gauge("nolinger_conntrack_entries", "Entries in the conntrack table.")
	tableLimit         = nodeFamilies.gauge("nolinger_conntrack_entries_limit", "The most entries that the conntrack table takes.")
	tableDrops         = nodeFamilies.counter("nolinger_conntrack_drops_total", "Packets dropped for want of a conntrack entry.")
	tableInserts       = nodeFamilies.counter("nolinger_conntrack_new_entries_total", "Conntrack entries created. Needs eBPF and Linux 6.4.")
	ownPorts           = nodeFamilies.gauge("nolinger_own_ports", "Source ports that nolinger's own probes hold.")
	ownEntries         = nodeFamilies.gauge("nolinger_own_conntrack_entries", "Conntrack entries of nolinger's own probes.")
)

type nodeCollector struct{ daemon *daemon.Daemon }

func (nodeCollector) Describe(out chan<- *prometheus.Desc) { nodeFamilies.describe(out) }

func (c nodeCollector) Collect(out chan<- prometheus.Metric) {
	node := c.daemon.Node()
	accountingInfo.send(out, 1, string(node.Source))
	sendKnown(out, timeWait, node.Ports.TimeWait)
	sendKnown(out, connects, node.Ports.Connects)
	sendKnown(out, allocationFailures, node.Ports.AllocationFailures)
	for _, destination := range node.Ports.Destinations[:min(len(node.Ports.Destinations), maxDestinations)] {
		portsUsed.send(out, float64(destination.Used), destination.Address.String())
		portsCapacity.send(out, float64(destination.Capacity), destination.Address.String())
	}
	sendKnown(out, tableEntries, node.Conntrack.Entries)
	sendKnown(out, tableLimit, node.Conntrack.Max)
	sendKnown(out, tableDrops, node.Conntrack.Drops)
	sendKnown(out, tableInserts, node.Conntrack.NewEntries)
	sendKnown(out, ownPorts, node.Own.Ports)
	sendKnown(out, ownEntries, node.Own.ConntrackEntries)
}
