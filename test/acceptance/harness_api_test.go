package acceptance

import (
	"slices"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// These types repeat the product's on purpose: renaming a JSON field there must fail here.

type result struct {
	Result   string    `json:"result"`
	Reason   string    `json:"reason"`
	Blame    string    `json:"blame"`
	Message  string    `json:"message"`
	Duration float64   `json:"duration_seconds"`
	Time     time.Time `json:"time"`
}

type counts struct {
	Success int `json:"success"`
	Failure int `json:"failure"`
	Unknown int `json:"unknown"`
}

func (c counts) runs() int { return c.Success + c.Failure + c.Unknown }

type probeStatus struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Target string `json:"target"`
	State  string `json:"state"`
	Last   result `json:"last"`
	Counts counts `json:"counts"`

	Engine     string `json:"engine"`
	EngineNote string `json:"engine_note"`
}

type destination struct {
	Address  string `json:"address"`
	Used     int    `json:"used"`
	Capacity int    `json:"capacity"`
}

type nodeStatus struct {
	Source string `json:"source"`
	Ports  struct {
		Range        [2]int        `json:"range"`
		TimeWait     int           `json:"time_wait"`
		Destinations []destination `json:"destinations"`
	} `json:"ports"`
	Conntrack struct {
		Entries int `json:"entries"`
		Max     int `json:"max"`
	} `json:"conntrack"`
	Own struct {
		Ports            int `json:"ports"`
		ConntrackEntries int `json:"conntrack_entries"`
	} `json:"own"`
}

func (d *daemon) node(t testing.TB) nodeStatus {
	t.Helper()
	return decode[nodeStatus](t, d.get(t, "/api/v1/node"))
}

func (d *daemon) probes(t testing.TB) []probeStatus {
	t.Helper()
	return decode[struct {
		Probes []probeStatus `json:"probes"`
	}](t, d.get(t, "/api/v1/probes")).Probes
}

// probe returns the named probe, which must be listed.
func (d *daemon) probe(t testing.TB, name string) probeStatus {
	t.Helper()
	probes := d.probes(t)
	i := slices.IndexFunc(probes, func(p probeStatus) bool { return p.Name == name })
	if i < 0 {
		t.Fatalf("no probe %q among %+v", name, probes)
	}
	return probes[i]
}

// await waits until the named probe meets a condition, and returns it as it was then.
func (d *daemon) await(t testing.TB, name, what string, done func(probeStatus) bool) probeStatus {
	t.Helper()
	var p probeStatus
	met := false
	defer func() {
		if !met {
			t.Logf("last seen: %+v", p)
		}
	}()
	testlab.Eventually(t, name+" to "+what, func() bool {
		p = d.probe(t, name)
		return done(p)
	})
	met = true
	return p
}

func (d *daemon) awaitState(t testing.TB, name, state string) probeStatus {
	t.Helper()
	return d.await(t, name, "reach "+state, func(p probeStatus) bool { return p.State == state && p.Counts.runs() > 0 })
}

// awaitNames waits until exactly these probes are listed.
func (d *daemon) awaitNames(t testing.TB, want ...string) {
	t.Helper()
	slices.Sort(want)
	testlab.Eventually(t, "the list of probes to change", func() bool {
		var names []string
		for _, p := range d.probes(t) {
			names = append(names, p.Name)
		}
		slices.Sort(names)
		return slices.Equal(names, want)
	})
}

// awaitRuns waits until every probe has run n more times. It fails only if the
// slowest probe stops making progress.
func (d *daemon) awaitRuns(t testing.TB, n int) {
	t.Helper()
	least := func() int {
		probes := d.probes(t)
		if len(probes) == 0 {
			t.Fatal("no probes are listed")
		}
		return slices.MinFunc(probes, func(a, b probeStatus) int { return a.Counts.runs() - b.Counts.runs() }).Counts.runs()
	}
	reached := least()
	for goal := reached + n; reached < goal; {
		before := reached
		testlab.Eventually(t, "every probe to run again", func() bool {
			time.Sleep(100 * time.Millisecond) // A long list is costly to serve.
			reached = least()
			return reached > before
		})
	}
}

// expectAllPassed checks that no run of any probe has failed or been unknown, and returns the passes.
func (d *daemon) expectAllPassed(t testing.TB) int {
	t.Helper()
	passes := 0
	var bad []probeStatus
	for _, p := range d.probes(t) {
		passes += p.Counts.Success
		if p.Counts.Success == 0 || p.Counts.Success != p.Counts.runs() {
			bad = append(bad, p)
		}
	}
	if len(bad) > 0 {
		t.Errorf("%d probes did not always pass, such as %+v", len(bad), bad[0])
	}
	return passes
}
