// Package metrics exports the daemon's state to Prometheus.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
)

// Metrics holds all series of one daemon.
type Metrics struct {
	// Node, if set before [Metrics.Handler], gives the node document in place of the daemon's own.
	Node func() conntrack.Snapshot

	registry *prometheus.Registry
	runs     *runMetrics
	kubelet  *kubeletMetrics // nil unless asked for
	problems prometheus.Gauge
}

// New returns metrics that know of no daemon yet: the daemon needs [Metrics.Observe] first.
func New(version string, withKubelets bool) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.runs = newRunMetrics(m.registry)
	if withKubelets {
		m.kubelet = newKubeletMetrics()
	}
	m.problems = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "nolinger_config_errors",
		Help: "Errors in the probe files as last read. A file with an error keeps its last good probes.",
	})
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "nolinger_build_info", Help: "Always 1; the label gives the version.", ConstLabels: prometheus.Labels{"version": version},
	})
	build.Set(1)
	m.registry.MustRegister(m.problems, build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Observe counts one run. It suits [daemon.Options.Observe].
func (m *Metrics) Observe(run daemon.Run) {
	m.runs.observe(run)
	if m.kubelet != nil {
		m.kubelet.observe(run)
	}
}

// SetConfigErrors records how many errors the probe files have.
func (m *Metrics) SetConfigErrors(count int) { m.problems.Set(float64(count)) }

// Handler serves the metrics, with those that are read from d at each scrape. Call it once.
func (m *Metrics) Handler(d *daemon.Daemon) http.Handler {
	if m.Node == nil {
		m.Node = d.Node
	}
	m.registry.MustRegister(probeCollector{d}, nodeCollector{m.Node})
	if m.kubelet != nil {
		m.kubelet.daemon = d
		m.registry.MustRegister(m.kubelet)
	}
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}) // gzip would cost more than the scrape
}

// A family is a metric whose values are read at each scrape.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// families lists what one collector may send.
type families []family

func (all *families) add(kind prometheus.ValueType, name, help string, labels ...string) family {
	f := family{prometheus.NewDesc(name, help, labels, nil), kind}
	*all = append(*all, f)
	return f
}

func (all *families) gauge(name, help string, labels ...string) family {
	return all.add(prometheus.GaugeValue, name, help, labels...)
}

func (all *families) counter(name, help string, labels ...string) family {
	return all.add(prometheus.CounterValue, name, help, labels...)
}

func (all *families) describe(out chan<- *prometheus.Desc) {
	for _, f := range *all {
		out <- f.desc
	}
}

func (f family) send(out chan<- prometheus.Metric, value float64, labels ...string) {
	// Only a label that is not UTF-8 fails, and it must not cost the whole scrape.
	if metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...); err == nil {
		out <- metric
	}
}

// sendKnown leaves an unavailable figure out, so that it is never taken for zero.
func sendKnown[Number uint64 | float64](out chan<- prometheus.Metric, f family, value *Number, labels ...string) {
	if value != nil {
		f.send(out, float64(*value), labels...)
	}
}
