package main

import (
	"os"
	"runtime/debug"
)

// tuneCollector keeps a large set of probes from costing twice its size. Probing
// makes next to no garbage, so the tighter limit is seldom reached.
func tuneCollector(probes int) {
	const many, usualPercent, tightPercent = 20_000, 100, 10
	switch {
	case os.Getenv("GOGC") != "":
	case probes > many:
		debug.SetGCPercent(tightPercent)
	default:
		debug.SetGCPercent(usualPercent)
	}
}
