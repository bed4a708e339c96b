package relay

import (
	"regexp"
	"strconv"
	"testing"
)

// Each stat that readiness uses has the value on its first line, and is unknown without one.
func FuzzParseStats(f *testing.F) {
	f.Add("server.state: 0\nlistener_manager.workers_started: 1\nserver.state: 2\n")
	f.Add("cluster_manager.cds.update_success: 3\r\nlistener_manager.lds.update_success: x")
	f.Add("server.initialization_time_ms: P0(nan,110) P25(nan,112.5)\n")
	lines := map[string]*regexp.Regexp{}
	for _, name := range []string{"server.state", "listener_manager.workers_started", "cluster_manager.cds.update_success", "listener_manager.lds.update_success"} {
		lines[name] = regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + `:[^\d\n]*(\d*)`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stats, err := parseStats(text)
		if err != nil {
			return
		}
		for name, line := range lines {
			got, known := stats[name]
			match := line.FindStringSubmatch(text)
			if known != (match != nil) {
				t.Fatalf("%s: known is %t, but its line is %q", name, known, match)
			} else if !known {
				continue
			}
			if want, err := strconv.ParseUint(match[1], 10, 64); err != nil || got != want {
				t.Fatalf("%s is %d, but its line is %q", name, got, match[0])
			}
		}
	})
}
