package acceptance

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

type statusDocument struct {
	Verdict, Headline string
	Probes            struct {
		Found int
		Rows  []struct {
			Name  string
			Since time.Time
		}
	}
}

// awaitHeadline waits until the daemon's headline has the text.
func (d *daemon) awaitHeadline(t *testing.T, text string) {
	t.Helper()
	testlab.Eventually(t, "the headline "+text, func() bool {
		return strings.Contains(decode[statusDocument](t, d.get(t, "/api/v1/status")).Headline, text)
	})
}

func (d *daemon) status(t *testing.T, where *testlab.Namespace, exit int, args ...string) *testlab.Process {
	t.Helper()
	return expectExit(t, where, exit, launch{args: append([]string{"status", "--daemon", d.address}, args...)})
}

func TestStatusSaysWhatFailsSinceWhenAndWhy(t *testing.T) {
	t.Parallel()
	where := loopback(t)
	var broken atomic.Bool
	address := serve(t, where, func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() && r.URL.Path == "/db" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	db := steady("db0", "http://"+address+"/db")
	db.more = []string{"labels: {team: store}"}
	probes := []probe{db, steady("web", "http://"+address+"/")}
	file := probeFile(t, probes...)
	d := startDaemon(t, where, launch{args: []string{"-f", file, "--accounting", "off"}})
	d.awaitHeadline(t, "2 probes passing")
	expectText(t, d.status(t, where, exitGood).Stdout(), "OK         2 probes passing")

	broke := time.Now()
	broken.Store(true)
	d.awaitHeadline(t, "1 probe failing")
	screen := d.status(t, where, exitFailed).Stdout()
	for _, want := range []string{"CRITICAL", "db0, failure since ", ` ago\)`, "http_status", "503"} {
		expectText(t, screen, want)
	}
	if strings.Contains(screen, "web") {
		t.Errorf("a passing probe is listed:\n%s", screen)
	}
	found := decode[statusDocument](t, d.status(t, where, exitFailed, "--json", "--state", "failure", "team=store").Stdout()).Probes
	if found.Found != 1 || found.Rows[0].Name != "db0" || found.Rows[0].Since.Before(broke) || found.Rows[0].Since.After(time.Now()) {
		t.Errorf("%+v; it broke at %v", found, broke)
	}
	if list := d.get(t, "/api/v1/probes?state=failure&q=STORE"); strings.Contains(list, `"web"`) || !strings.Contains(list, `"last_failure":{"result":"failure"`) ||
		!strings.Contains(list, `"since":"`+found.Rows[0].Since.Format(time.RFC3339Nano)) {
		t.Error(list)
	}
	if code, body, _ := d.request("/api/v1/probes?state=bad"); code != http.StatusBadRequest || !strings.Contains(body, "success, failure, unknown") {
		t.Error(code, body)
	}
	expectText(t, d.status(t, where, 2, "--state", "bad").Stderr(), "faltering")

	broken.Store(false)
	d.awaitHeadline(t, "2 probes passing")
	expectText(t, d.status(t, where, exitGood, "db0").Stdout(), "last failed at ")

	probes[1].more = []string{"peroid: 1s"}
	writeFile(t, filepath.Dir(file), "probes.yaml", probeYAML(probes...))
	d.awaitHeadline(t, "1 error in the probe files")
	screen = d.status(t, where, exitFailed).Stdout()
	expectText(t, screen, file+":11:")
	expectText(t, screen, "peroid")

	writeFile(t, filepath.Dir(file), "probes.yaml", "probes: []\n")
	d.awaitHeadline(t, "No probe runs")
	d.status(t, where, 3)
}

func TestStatusFitsAScreenAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	where := loopback(t)
	closed, probes := where.UnusedAddress(t), make([]probe, 1000)
	for i := range probes {
		probes[i] = probe{name: fmt.Sprint("p", i), url: "tcp://" + closed, period: time.Second, timeout: lenient, more: []string{"failureThreshold: 1", `labels: {note: "a\e[2Jb"}`}}
	}
	d := startDaemon(t, where, launch{args: []string{"-f", probeFile(t, probes...), "--accounting", "off"}})
	d.awaitHeadline(t, "1,000 probes failing")
	screen := d.status(t, where, exitFailed).Stdout()
	if expectText(t, screen, "994 more"); strings.Count(screen, "\n") > 24 {
		t.Errorf("more than a screen:\n%s", screen)
	}
	expectText(t, d.status(t, where, exitFailed, "p999").Stdout(), `note=a\?\[2Jb`)
}

func TestStatusOfAFrozenOrAbsentDaemonIsUnknown(t *testing.T) {
	t.Parallel()
	where := loopback(t)
	d := runProbes(t, where, steady("web", "tcp://"+where.UnusedAddress(t)))
	d.Signal(t, syscall.SIGSTOP)
	expectText(t, d.status(t, where, 3).Stderr(), "did not answer in 5s")
	d.Kill()
	expectText(t, d.status(t, where, 3).Stderr(), "no daemon at "+d.address)
}
