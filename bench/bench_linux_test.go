package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/bench/internal/census"
	"github.com/nolinger/nolinger/bench/internal/load"
	"github.com/nolinger/nolinger/internal/lab"
	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

func TestMain(m *testing.M) {
	ServeLab()
	m.Run()
}

func smallLoad() Options {
	probes := []probe.Spec{{Protocol: probe.TCP, Timeout: 5 * time.Second}, {Protocol: probe.HTTP, Timeout: 5 * time.Second}}
	return Options{Probes: probes, LabTargets: 10, Rate: 200, Duration: time.Second, Kubelet: true}
}

func childOf(pid string) string {
	all, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range all {
		if status, _ := os.ReadFile(file); strings.Contains(string(status), "\nPPid:\t"+pid+"\n") {
			return filepath.Base(filepath.Dir(file))
		}
	}
	return ""
}

func TestLabFiguresAgreeWithSSAndConntrack(t *testing.T) {
	testlab.NeedRoot(t)
	nsenter := testlab.NeedProgram(t, "nsenter")
	ss, conntrack := testlab.NeedProgram(t, "ss"), testlab.NeedProgram(t, "conntrack")
	// Open files keep the lab's namespaces for the witnesses.
	var namespaces []*os.File
	options := smallLoad()
	options.Rate, options.Duration = 50, 4*time.Second // the lab must outlast a late first sample
	options.Progress = func(string, Sample) {
		for pid := fmt.Sprint(os.Getpid()); len(namespaces) < 2; {
			pid = childOf(pid)
			namespace, err := os.Open("/proc/" + pid + "/ns/net")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { namespace.Close() })
			namespaces = append(namespaces, namespace)
		}
	}
	r, err := Run(t.Context(), options)
	if err != nil || r.Probes != 200 {
		t.Fatalf("got %+v, %v", r, err)
	}
	agree := func(name string, got uint64, side int, witness ...string) {
		enter := fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), namespaces[side].Fd())
		out, err := exec.CommandContext(t.Context(), nsenter, append([]string{enter}, witness...)...).Output()
		// A few probes may run between the last reading and the engine's end.
		if want := uint64(strings.Count(string(out), "\n")); err != nil || want == 0 || got > want+5 || got < want*8/10 {
			t.Errorf("%s: %d, and by the witness %d, %v", name, got, want, err)
		}
	}
	agree("prober's TIME_WAIT", *r.Peak.TimeWait, 0, ss, "-Htan", "state", "time-wait")
	agree("target's TIME_WAIT", *r.Peak.TargetTimeWait, 1, ss, "-Htan", "state", "time-wait")
	agree("conntrack", *r.Peak.ConntrackEntries, 0, conntrack, "-L")
}

func TestLoopbackCountsOnlyItsOwnSockets(t *testing.T) {
	// The second lab begins among the first one's leftovers.
	for range 2 {
		r, err := runInLab(t.Context(), smallLoad(), lab.Loopback, func(Sample) {})
		if err != nil {
			t.Fatal(err)
		}
		if ports, waiting := *r.Peak.Ports, *r.Peak.TimeWait; r.Failures > 0 || ports == 0 || waiting == 0 || waiting > r.Probes {
			t.Errorf("%d ports and %d in TIME_WAIT after %+v", ports, waiting, r)
		}
	}
}

func TestLabRefusesANamespaceInUse(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	if _, err := lab.Open(t.Context(), lab.Namespaces, 1); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}
}

func TestSearchEndsWithinATenthOfTheLimit(t *testing.T) {
	for _, limit := range []int{0, 1, 7, 999, 1000, 2184, 54_321, highestRate} {
		passed, failed, steps := 0, 0, 0
		for rate := 1000; rate > 0 && steps < 20; rate = nextRate(passed, failed) {
			if steps++; rate <= limit {
				passed = rate
			} else {
				failed = rate
			}
		}
		if passed > limit || passed < limit*9/10 || passed == 0 && limit > 0 || steps > 12 {
			t.Errorf("limit %d: found %d in %d steps", limit, passed, steps)
		}
	}
}

func TestVerdictFailsARateThatDidNotHold(t *testing.T) {
	for _, c := range []struct {
		result Result
		lag    time.Duration
		want   string
	}{
		{Result{Rate: 990}, time.Millisecond, pass},
		{Result{Rate: 850}, time.Millisecond, fail},
		{Result{Rate: 850, Stopped: interrupted}, time.Millisecond, pass},
		{Result{Rate: 990, Skipped: 1}, time.Millisecond, fail},
		{Result{Rate: 990}, time.Second, fail},
	} {
		c.result.Probes = 1000
		run := trial{Options: Options{Rate: 1000}, census: &census.Census{}, result: c.result}
		if run.judge(load.Totals{MedianLag: c.lag}, ""); run.result.Verdict != c.want {
			t.Errorf("lag %s: got %+v", c.lag, run.result)
		}
	}
}

func TestReportKeepsTextAsTextAndCanBeReadBack(t *testing.T) {
	const hostile = "http://a/</script><img src=x>\x1b[2J"
	report := Report{Runs: []Result{{Load: hostile, Findings: []string{"<img src=y>"}, Samples: []Sample{{Seconds: 1, Rate: 5}}}}}
	var page, text strings.Builder
	if err := report.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{"<img", "\x1b", "NaN", "ZgotmplZ"} {
		if strings.Contains(page.String(), bad) || bad == "\x1b" && strings.Contains(text.String(), bad) {
			t.Errorf("%q got through", bad)
		}
	}
	_, embedded, _ := strings.Cut(page.String(), `id="result">`)
	embedded, _, _ = strings.Cut(embedded, "</script>")
	var saved struct {
		Format int
		Runs   []Result
	}
	if err := json.Unmarshal([]byte(embedded), &saved); err != nil || saved.Format != 1 || saved.Runs[0].Load != hostile {
		t.Errorf("got %+v, %v", saved, err)
	}
}
