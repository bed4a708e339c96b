package daemon

import "time"

// Waking up costs more than a probe, so starts are spread over their period in
// batches that share a wake-up.
const (
	leastBatches = 10
	// A batch delays the shard's other probes, so it is kept to a few milliseconds' work.
	batchSize   = 50
	shortestGap = time.Millisecond
	longestGap  = time.Second
)

// startOffset is where in the period the index-th of count probes starts.
func startOffset(index, count int, period time.Duration) time.Duration {
	batches := max(leastBatches, int(period/longestGap), (count+batchSize-1)/batchSize)
	batches = min(batches, int(period/shortestGap))
	return period / time.Duration(batches) * time.Duration(index*batches/count)
}
