package load

import (
	"math"
	"strconv"
	"time"

	"github.com/nolinger/nolinger/probe"
)

const (
	// mostProbes bounds the memory that a high rate with a long timeout takes.
	mostProbes = 100_000
	// flatOutProbes is how many probes run back to back when there is no rate.
	flatOutProbes = 256
)

// Schedule copies targets into enough probes to offer rate runs a second, or all
// that can be made if rate is 0. A probe never overlaps its own runs, so the
// period is at least the timeout: then a slow target cannot lower the rate.
// Each probe is named by its index, for the [Meter].
func Schedule(targets []probe.Spec, rate int) []probe.Spec {
	wanted := float64(flatOutProbes)
	if rate > 0 {
		var timeout time.Duration
		for _, target := range targets {
			timeout = max(timeout, target.Timeout)
		}
		wanted = min(float64(rate)*max(timeout, time.Second).Seconds(), mostProbes)
	}
	specs := make([]probe.Spec, int(math.Ceil(wanted/float64(len(targets))))*len(targets))
	period := probe.MinPeriod
	if rate > 0 {
		period = time.Duration(len(specs)) * time.Second / time.Duration(rate)
	}
	for i := range specs {
		specs[i] = targets[i%len(targets)]
		specs[i].Name, specs[i].Period, specs[i].Engine = strconv.Itoa(i), period, ""
	}
	return specs
}
