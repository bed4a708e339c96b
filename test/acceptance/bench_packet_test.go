package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

type packetBench struct {
	Name, Engine, Verdict string
	Probes, Failures      int
	Findings              []string
	Share                 *struct {
		Carried int
		Sockets map[string]int
	} `json:"packet_engine"`
}

// packetLoad is 20 probes that run four times each.
const packetLoad = "--engine packet --rate 20 --duration 4s "

func TestBenchCountsWhatThePacketEngineCarried(t *testing.T) {
	t.Parallel()
	lab := nginxLab(t)
	// Only a socket's packets pass the firewall's hooks.
	syns := lab.Prober.Count(t, "output", "tcp dport 80 tcp flags syn")
	p := benchLaunch(packetLoad+"http://"+target(0)).start(t, lab.Prober)
	p.Wait(t)
	r := decode[packetBench](t, p.Stdout())
	if r.Share == nil || r.Engine != "packet" || r.Name != "packet, abort" || r.Failures > 0 {
		t.Fatalf("got %s", p.Stdout())
	}
	// A few connects may follow the load's last run.
	sockets := r.Probes - r.Share.Carried
	if opened := syns.Packets(t); sockets < 20 || opened < sockets || opened > sockets+10 {
		t.Errorf("the kernel made %d connects, and the report has %d: %+v", opened, sockets, *r.Share)
	}
}

func TestBenchShowsNoSocketFigureAsThePacketEngines(t *testing.T) {
	t.Parallel()
	testlab.NeedRoot(t)
	where := loopback(t)
	address := serve(t, where, healthy)
	page := filepath.Join(t.TempDir(), "report.html")
	unprivileged := benchLaunch(packetLoad + "--targets 10")
	unprivileged.unprivileged = true
	for reason, p := range map[string]*testlab.Process{
		"the target is on this node": benchLaunch(packetLoad+"--report "+page+" http://"+address).start(t, where),
		"needs CAP_":                 unprivileged.start(t, loopback(t)),
	} {
		status := p.Wait(t)
		r := decode[packetBench](t, p.Stdout())
		if status != 1 || r.Share == nil || r.Share.Carried != 0 || r.Engine != "nolinger" || r.Name != "sockets, not packet" || r.Failures > 0 {
			t.Fatalf("exit status %d: %s", status, p.Stdout())
		}
		expectText(t, r.Findings[0], reason)
	}
	html, err := os.ReadFile(page)
	shown, _, _ := strings.Cut(string(html), "<script")
	if err != nil || !strings.Contains(shown, "the target is on this node") || !strings.Contains(shown, "<td>0 (0%)</td>") {
		t.Errorf("%v: %s", err, shown)
	}
}

func TestBenchComparesThePacketEngineAsOneMoreRun(t *testing.T) {
	t.Parallel()
	testlab.NeedRoot(t)
	p := benchLaunch("--compare --protocol syn --targets 10 "+packetLoad).start(t, loopback(t))
	p.Wait(t)
	runs := decode[struct{ Runs []packetBench }](t, p.Stdout()).Runs
	if len(runs) != 2 || runs[0].Engine != "packet" || runs[1].Engine != "nolinger" || runs[1].Share != nil {
		t.Errorf("got %+v", runs)
	}
}
