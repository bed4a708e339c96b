package acceptance

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

type benchResult struct {
	Engine, Verdict, Stopped           string
	Probes, Failures, Unknown, Skipped int
	CPU                                float64               `json:"cpu_microseconds_per_probe"`
	Latency                            struct{ P50 float64 } `json:"latency_seconds"`
	RunsOut                            *float64              `json:"seconds_to_exhaustion"`
	Peak                               struct {
		Ports    int
		TimeWait int `json:"time_wait"`
		Entries  int `json:"conntrack_entries"`
	}
}

func benchLaunch(line string) launch {
	return launch{args: strings.Fields("bench --json " + line), env: []string{"PATH="}}
}

// benchOutput checks that the exit status follows the verdict, which on a loaded machine may be either.
func benchOutput(t *testing.T, p *testlab.Process) benchResult {
	t.Helper()
	status := p.Wait(t)
	r := decode[benchResult](t, p.Stdout())
	if want := map[string]int{"pass": 0, "fail": 1}[r.Verdict]; status != want {
		t.Errorf("exit status %d with verdict %q: %s", status, r.Verdict, p.Stderr())
	}
	return r
}

func TestBenchLabNeedsNoPrivilege(t *testing.T) {
	l := benchLaunch("--protocol http --targets 10 --rate 300 --duration 1s --timeout 5s")
	l.unprivileged = true
	p := l.start(t, loopback(t))
	if r := benchOutput(t, p); r.Probes != 300 || r.Failures+r.Unknown > 0 || r.CPU <= 0 || r.Peak.Ports < 1 || r.RunsOut != nil {
		t.Errorf("got %+v", r)
	}
	if progress := p.Stderr(); !strings.Contains(progress, "ports") || strings.ContainsAny(progress, "\r\x1b") {
		t.Errorf("want plain progress, got %q", progress)
	}
}

func TestBenchCompare(t *testing.T) {
	testlab.NeedRoot(t)
	page := filepath.Join(t.TempDir(), "report.html")
	p := benchLaunch("--compare --targets 10 --rate 500 --duration 1s --timeout 5s --report "+page).start(t, loopback(t))
	p.Wait(t)
	runs := decode[struct{ Runs []benchResult }](t, p.Stdout()).Runs
	if len(runs) != 4 {
		t.Fatalf("want three close modes and the kubelet's way: %+v", runs)
	}
	for _, r := range runs {
		if grows := r.Peak.Entries > r.Probes/2; grows != (r.Engine == "kubelet") || r.Peak.Entries < 10 {
			t.Errorf("got %+v", r)
		}
	}
	if html, err := os.ReadFile(page); err != nil || strings.Count(string(html), `<polyline class="s3"`) != 7 {
		t.Errorf("want the fourth run in the legend and six plots: %v", err)
	}
}

func TestBenchKeepsItsRateOnASlowTarget(t *testing.T) {
	where := loopback(t)
	var served atomic.Int64
	address := serve(t, where, func(w http.ResponseWriter, r *http.Request) {
		if served.Add(1); r.Header.Get("X-Key") != "open" {
			w.WriteHeader(http.StatusForbidden)
		}
		time.Sleep(300 * time.Millisecond)
	})
	for _, engine := range []string{"nolinger", "kubelet"} {
		served.Store(0)
		r := benchOutput(t, benchLaunch("--rate 100 --duration 1s --timeout 5s -H X-Key:open --engine "+engine+" http://"+address).start(t, where))
		if r.Probes != 100 || r.Failures+r.Skipped > 0 || r.Latency.P50 < 0.3 || served.Load() < 100 {
			t.Errorf("the server saw %d requests: %+v", served.Load(), r)
		}
	}
	if r := benchOutput(t, benchLaunch("--rate 10 --duration 1s http://"+address).start(t, where)); r.Verdict != "fail" || r.Failures == 0 {
		t.Errorf("want failures without the header: %+v", r)
	}
}

func TestBenchForecastsAndGuardsPorts(t *testing.T) {
	lab := testlab.NewPair(t)
	listener := lab.Target.Listen(t, ":80")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				_, _ = conn.Read(make([]byte, 1)) // The prober closes first, so it holds the port.
				conn.Close()
			}()
		}
	}()
	lab.Prober.Sysctl(t, "net.ipv4.ip_local_port_range", "40000 40999")
	kubelet := func(flags string, i int) benchResult {
		return benchOutput(t, benchLaunch("--engine kubelet "+flags+" tcp://"+target(i)).start(t, lab.Prober))
	}
	if r := kubelet("--rate 5 --duration 2s", 0); r.RunsOut != nil {
		t.Errorf("300 ports of 1,000 are no danger: %+v", r)
	}
	if r := kubelet("--rate 50 --duration 2s", 1); r.Verdict != "fail" || r.RunsOut == nil || *r.RunsOut < 10 || *r.RunsOut > 40 {
		t.Errorf("want 1,000 ports gone after about 20 s: %+v", r)
	}
	r := kubelet("--rate 400 --duration 30s", 2)
	held := lab.Prober.TimeWait(t, "dst", target(2))
	if r.Stopped != "guard" || r.Failures > 0 || held >= 1000 || held < r.Peak.TimeWait {
		t.Errorf("want a stop in time, with %d ports held: %+v", held, r)
	}
	if r := kubelet("--rate 1000 --duration 1500ms --allow-exhaustion", 3); r.Stopped != "" || r.Failures == 0 {
		t.Errorf("want the ports used up: %+v", r)
	}
}

func TestBenchInterruptedGivesItsResultAndLeavesNoProcess(t *testing.T) {
	p := benchLaunch("--rate 100 --duration 10m").start(t, loopback(t))
	testlab.Eventually(t, "progress", func() bool { return p.Stderr() != "" })
	family := []string{fmt.Sprint(p.PID())}
	for range 2 {
		statuses, _ := filepath.Glob("/proc/[0-9]*/status")
		for _, file := range statuses {
			if status, _ := os.ReadFile(file); strings.Contains(string(status), "\nPPid:\t"+family[len(family)-1]+"\n") {
				family = append(family, filepath.Base(filepath.Dir(file)))
				break
			}
		}
	}
	p.Signal(t, os.Interrupt)
	if r := benchOutput(t, p); r.Stopped != "interrupted" || r.Probes == 0 || r.Failures > 0 || len(family) != 3 {
		t.Errorf("processes %v: %+v", family, r)
	}
	for _, pid := range family {
		if _, err := os.Stat("/proc/" + pid); err == nil {
			t.Errorf("process %s is still there", pid)
		}
	}
}
