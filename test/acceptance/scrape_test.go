package acceptance

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func tenThousandProbes(address func(int) string) []probe {
	probes := make([]probe, 10_000)
	for i := range probes {
		probes[i] = probe{name: fmt.Sprint("p", i), url: "http://" + address(i), period: 10 * time.Second, timeout: lenient}
	}
	return probes
}

func TestSeriesAreCappedAndAFailingProbeIsStillNamed(t *testing.T) {
	where := loopback(t)
	address := serve(t, where, healthy)
	probes := tenThousandProbes(func(int) string { return address })
	for i := range probes {
		probes[i].period = time.Hour
	}
	d := runProbes(t, where, append(probes, steady("zz-last", "http://"+address+"/fail"))...)
	d.awaitState(t, "zz-last", "failure")
	metrics := d.get(t, "/metrics")
	expectText(t, metrics, `nolinger_probe_state{[^}]*probe="zz-last"} 0\n`, "nolinger_probes_without_series 9001\n")
	if lines := strings.Count(metrics, "\n"); lines > 15_000 {
		t.Errorf("%d lines", lines)
	}
}

// A run is late if it begins over 25 ms after it was due, or is skipped.
func BenchmarkScrapeOfTenThousandProbes(b *testing.B) {
	d := runProbes(b, nginxLab(b).Prober, tenThousandProbes(target)...)
	time.Sleep(10 * time.Second)
	late := func(metrics string) (count float64) {
		for series, sign := range map[string]float64{
			`nolinger_schedule_lag_seconds_count`: 1, `nolinger_schedule_lag_seconds_bucket{le="0.025"}`: -1, `nolinger_skipped_runs_total`: 1,
		} {
			value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + series + ` (.*)`).FindStringSubmatch(metrics)[1], 64)
			must(b, err)
			count += sign * value
		}
		return count
	}
	before := late(d.get(b, "/metrics"))
	var took []time.Duration
	for range 20 {
		time.Sleep(500 * time.Millisecond)
		began := time.Now()
		d.get(b, "/metrics")
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "slowest-ms")
	b.ReportMetric(late(d.get(b, "/metrics"))-before, "late-runs")
}
