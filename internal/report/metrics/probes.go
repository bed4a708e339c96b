package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

// maxNamedProbes caps the probes that get series of their own.
const maxNamedProbes = 1000

var (
	probeFamilies families
	probeLabels   = []string{"probe", "kind", "namespace", "pod"}

	probesByState  = probeFamilies.gauge("nolinger_probes", "Probes by state after thresholds; inactive ones are listed but never run.", "state")
	probesByEngine = probeFamilies.gauge("nolinger_probes_by_engine", "Active probes by the engine that they now use: socket or packet.", "engine")
	probesUnnamed  = probeFamilies.gauge("nolinger_probes_without_series", "Probes past the cap of 1,000 that have series of their own. Healthy ones are left out first.")
	holdingBack    = probeFamilies.gauge("nolinger_holding_back", "1 while the conntrack table is nearly full, so that probes which would add entries are slowed.")
	incidents      = probeFamilies.counter("nolinger_incidents_total", "Spells of node trouble; /api/v1/incidents has the last hundred.")
	probeState     = probeFamilies.gauge("nolinger_probe_state", "A probe's state after thresholds: 1 success, 0 failure, -1 unknown.", probeLabels...)
	probeDuration  = probeFamilies.gauge("nolinger_probe_last_duration_seconds", "How long a probe's last run took.", probeLabels...)
	probeExpiry    = probeFamilies.gauge("nolinger_probe_certificate_expiry_timestamp_seconds", "When the chain that a probe last verified expires, or else the first of the certificates that it saw.", probeLabels...)
	probeRuns      = probeFamilies.counter("nolinger_probe_runs_total", "A probe's runs; a warning counts as a success.", append(probeLabels, "result")...)
)

var stateValues = map[probe.Outcome]float64{probe.Success: 1, probe.Failure: 0, probe.Unknown: -1}

type probeCollector struct{ daemon *daemon.Daemon }

func (probeCollector) Describe(out chan<- *prometheus.Desc) { probeFamilies.describe(out) }

func (c probeCollector) Collect(out chan<- prometheus.Metric) {
	counts, byState := make(map[probe.Outcome]int), make(map[probe.Outcome][]daemon.Status)
	var active, inactive, onPackets int
	for status := range c.daemon.Probes() {
		if status.Spec.Inactive != "" {
			inactive++
			continue
		}
		active++
		if status.Last.Engine == probe.Packets {
			onPackets++
		}
		if counts[status.State]++; counts[status.State] <= maxNamedProbes {
			byState[status.State] = append(byState[status.State], status)
		}
	}
	for state := range stateValues {
		probesByState.send(out, float64(counts[state]), string(state))
	}
	probesByState.send(out, float64(inactive), "inactive")
	probesByEngine.send(out, float64(active-onPackets), string(probe.Sockets))
	probesByEngine.send(out, float64(onPackets), string(probe.Packets))
	named := slices.Concat(byState[probe.Failure], byState[probe.Unknown], byState[probe.Success])
	named = named[:min(len(named), maxNamedProbes)]
	probesUnnamed.send(out, float64(active-len(named)))
	for _, status := range named {
		sendProbe(out, status)
	}
	var held, newest float64
	if c.daemon.HoldingBack() {
		held = 1
	}
	if recent := c.daemon.Incidents(); len(recent) > 0 {
		newest = float64(recent[0].ID)
	}
	holdingBack.send(out, held)
	incidents.send(out, newest)
}

func sendProbe(out chan<- prometheus.Metric, status daemon.Status) {
	labels := []string{status.Spec.Name, string(status.Spec.Kind), "", ""}
	if container := status.Spec.Container; container != nil {
		labels[2], labels[3] = container.Namespace, container.Pod
	}
	probeState.send(out, stateValues[status.State], labels...)
	if status.Last.Outcome != "" {
		probeDuration.send(out, status.Last.Duration.Seconds(), labels...)
	}
	if expiry := status.Last.CertificateExpiry; !expiry.IsZero() {
		probeExpiry.send(out, float64(expiry.Unix()), labels...)
	}
	probeRuns.send(out, float64(status.Counts.Success), append(labels, string(probe.Success))...)
	probeRuns.send(out, float64(status.Counts.Failure), append(labels, string(probe.Failure))...)
	probeRuns.send(out, float64(status.Counts.Unknown), append(labels, string(probe.Unknown))...)
}
