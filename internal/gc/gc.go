// Package gc holds every setting of the garbage collector.
package gc

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// TuneForProbes keeps a large set of probes from costing twice its size. Probing
// makes next to no garbage, so the tighter limit is seldom reached.
func TuneForProbes(probes int) {
	const many, usualPercent, tightPercent = 20_000, 100, 10
	if probes > many {
		setPercent(tightPercent)
	} else {
		setPercent(usualPercent)
	}
}

// TuneForRelay spends CPU to save memory, since one relay runs in each pod.
func TuneForRelay() {
	setPercent(50)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(32 << 20) // half of what rewrite gives the container
	}
}

func setPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// LimitWhileReading makes the collector work harder once reading has added much
// memory. Left alone it lets the heap double, which the largest files cannot afford.
func LimitWhileReading() (restore func()) {
	const allowance = 320 << 20
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(held)
	before := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(before, int64(held[0].Value.Uint64()-held[1].Value.Uint64())+allowance))
	return func() { debug.SetMemoryLimit(before) }
}
