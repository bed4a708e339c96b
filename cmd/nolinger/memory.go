package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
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

// shedStartupPages unmaps the program's own read-only pages. Go's start touches
// those of every package, and a command needs few of them again; they come back
// from the page cache when used.
func shedStartupPages() {
	self, selfErr := os.Executable()
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	if selfErr != nil || mapsErr != nil {
		return
	}
	// The loader of a position-independent build writes to pages that end up read-only.
	if build, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) ||
		!slices.Contains(build.Settings, debug.BuildSetting{Key: "-buildmode", Value: "exe"}) {
		return
	}
	for line := range strings.Lines(string(maps)) {
		var low, high uintptr
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &low, &high, &mode); err == nil && !strings.Contains(mode, "w") && strings.HasSuffix(line, " "+self+"\n") {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, low, high-low, syscall.MADV_DONTNEED) // a failure costs only memory
		}
	}
}
