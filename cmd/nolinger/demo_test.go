package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/bench"
	"github.com/nolinger/nolinger/internal/bench/lab"
)

func TestDemoPrintsWhatWasMeasured(t *testing.T) {
	table := func(entries uint64) lab.Footprint {
		return lab.Footprint{Conntrack: &lab.Conntrack{Entries: entries, Max: 262144, Lifetime: 2 * time.Minute}}
	}
	for _, c := range []struct {
		footprint lab.Footprint
		want      string
	}{
		{table(15000), "fills conntrack (262,144 entries) in 87 s"},
		{table(5000), "level off near 120,000 conntrack entries"},
		{table(5000), "CPU per probe 50 µs 50 µs"},
		{table(5000), "ports held unavailable unavailable"},
		{lab.Footprint{}, "conntrack entries unavailable unavailable"},
		{lab.Footprint{ProberTimeWait: new(uint64(1000)), TargetTimeWait: new(uint64(5))}, "left 1,005 sockets"},
	} {
		report := bench.Report{Probes: 20000, CPU: time.Second, Elapsed: 5 * time.Second, Footprint: c.footprint}
		var out strings.Builder
		demo{bench.Trial{Targets: 300}, report, report}.print(&out)
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), c.want) {
			t.Errorf("no %q in:\n%s", c.want, &out)
		}
	}
}

func TestDemoRefusesDurationOutOfRange(t *testing.T) {
	for _, duration := range []string{"-1s", "0", "999ms", "61s", "ten"} {
		if status := execute(t.Context(), []string{"demo", "--duration", duration}, nil, io.Discard, io.Discard); status != int(exitUsage) {
			t.Errorf("--duration %s: exit status %d", duration, status)
		}
	}
}
