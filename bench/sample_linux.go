package bench

import "time"

func (t *trial) sample(from, to time.Duration) {
	// A reading that comes late must not give the engine more time than the run had.
	runs, latency := t.meter.Recent(t.began.Add(min(to, t.Duration)))
	sample := Sample{to.Seconds(), float64(runs) / (to - from).Seconds(), Latency(latency), t.read(to)}
	t.result.Samples = append(t.result.Samples, sample)
	if t.Rate > 0 {
		sample.Rate = recentRate(t.result.Samples, t.period.Seconds())
	}
	t.progress(sample)
}

// recentRate averages over a period, which holds every batch once. It is for progress, where runs in flight are not known yet.
func recentRate(samples []Sample, period float64) float64 {
	var runs, span float64
	for i := len(samples) - 1; i >= 0 && span < period; i-- {
		length := samples[i].Seconds
		if i > 0 {
			length -= samples[i-1].Seconds
		}
		runs, span = runs+samples[i].Rate*length, span+length
	}
	return runs / span
}
