package files

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"

	"go.yaml.in/yaml/v4"
)

// BenchmarkLoad reads 100,000 probes. Its peer merely parses the same file into a tree.
func BenchmarkLoad(b *testing.B) {
	const count = 100_000
	for _, name := range []string{"block", "flow", "json"} {
		path := filepath.Join(b.TempDir(), "probes.yaml")
		write(b, path, manyProbes(styles[name], count))
		b.Run(name+"/nolinger", withPeak(func(b *testing.B) {
			if set := Load([]string{path}, Options{}); len(set.Probes) != count {
				b.Fatal(set.Problems)
			}
		}))
		b.Run(name+"/tree", withPeak(func(b *testing.B) {
			data, err := os.ReadFile(path)
			must(b, err)
			must(b, yaml.Load(data, new(yaml.Node)))
		}))
	}
}

// withPeak also reports the most memory that the kernel saw the process hold.
func withPeak(load func(*testing.B)) func(*testing.B) {
	return func(b *testing.B) {
		debug.FreeOSMemory()
		must(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
		for b.Loop() {
			load(b)
		}
		status, err := os.ReadFile("/proc/self/status")
		must(b, err)
		kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		must(b, err)
		b.ReportMetric(kib/1024, "peak-MiB")
	}
}
