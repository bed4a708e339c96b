package acceptance

import (
	"flag"
	"math"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// The default outlasts TIME_WAIT, so anything that piles up has reached its level.
var holdTime = flag.Duration("hold", 70*time.Second, "how long each benchmark probes")

const (
	rateTolerance  = 0.02
	maxResidentMiB = 64
)

func BenchmarkThousandTargets(b *testing.B) {
	for _, protocol := range protocols {
		b.Run(protocol, func(b *testing.B) {
			sustain(b, nginxLab(b), protocol, manyTargets, target)
		})
	}
}

func BenchmarkOneListenerScarcePorts(b *testing.B) {
	for _, protocol := range protocols {
		b.Run(protocol, func(b *testing.B) {
			lab := nginxLab(b)
			limitEphemeralPorts(b, lab.Prober, scarce)
			sustain(b, lab, protocol, crowd, oneListener)
			b.ReportMetric(100*float64(expectKubeletRunsDry(b, lab))/crowd, "kubelet-way-%failed")
		})
	}
}

// sustain probes for -hold with the default timeout, whatever b.N is. The rate is
// that of the SYNs which reach the target.
func sustain(b *testing.B, lab *testlab.Pair, protocol string, probes int, address func(int) string) {
	syns := lab.Target.Count(b, "input", synsToPort80)
	d := runProbes(b, lab.Prober, fleet(protocol, probes, 0, address)...)
	d.awaitRuns(b, 1)

	var peak footprint
	first, start := syns.Packets(b), time.Now()
	for left := *holdTime; left > 0; left = *holdTime - time.Since(start) {
		time.Sleep(min(left, 5*time.Second))
		peak.observe(b, lab)
	}
	rate := float64(syns.Packets(b)-first) / time.Since(start).Seconds()
	d.expectAllPassed(b)
	resident := float64(d.kernelStatus(b, "VmHWM", 10)) / 1024
	d.stop(b)

	peak.expectBounded(b, protocol, probes)
	if want := float64(probes) / fleetPeriod.Seconds(); math.Abs(rate/want-1) > rateTolerance {
		b.Errorf("%.0f probes a second, want %.0f", rate, want)
	}
	if resident > maxResidentMiB {
		b.Errorf("%.1f MiB resident, want at most %d", resident, maxResidentMiB)
	}
	if b.Failed() { // A failed benchmark prints no metrics.
		b.Logf("%.0f probes a second, %.1f MiB resident", rate, resident)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "probes/s")
	b.ReportMetric(float64(peak.entries), "conntrack-entries")
	b.ReportMetric(float64(peak.proberTimeWait), "prober-TIME_WAIT")
	b.ReportMetric(float64(peak.targetTimeWait), "target-TIME_WAIT")
	b.ReportMetric(resident, "peak-RSS-MiB")
}
