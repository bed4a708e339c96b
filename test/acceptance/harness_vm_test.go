//go:build vm

package acceptance

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// emulatedTimeout is short enough to wait for, and long enough for a live
// server in an emulated machine.
const emulatedTimeout = 2 * time.Second

// touchy is a probe whose state starts as success and turns on its first failure.
func touchy(name, url string) probe {
	return probe{name: name, url: url, period: 250 * time.Millisecond, timeout: emulatedTimeout,
		more: []string{"kind: liveness", "failureThreshold: 1"}}
}

// guestLab is a pair with an HTTP server on port 80. Loopback, and with it the
// daemon's API, works whatever fills the conntrack and neighbour tables.
func guestLab(t testing.TB) *testlab.Pair {
	t.Helper()
	lab := testlab.NewPair(t)
	lab.Prober.Nft(t, `table inet lab_loopback {
		chain output { type filter hook output priority raw; oif lo notrack; }
	}`)
	lab.Prober.Run(t, "ip", "neighbour", "replace", "0.0.0.0", "dev", "lo", "lladdr", "00:00:00:00:00:00")
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
		healthy(w, r)
	})}
	listener := lab.Target.Listen(t, ":80")
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return lab
}

// exempt keeps the traffic of an address out of conntrack.
func exempt(t testing.TB, where *testlab.Namespace, address netip.Addr) {
	t.Helper()
	where.Nft(t, `table ip lab_exempt {
		chain output { type filter hook output priority raw; ip daddr `+address.String()+` notrack; }
		chain prerouting { type filter hook prerouting priority raw; ip saddr `+address.String()+` notrack; }
	}`)
}

// holdAssured makes n conntrack entries that the kernel may not evict.
func holdAssured(t testing.TB, lab *testlab.Pair, n int) {
	t.Helper()
	const neighboursTarget = 999
	hold(t, lab.Prober, target(neighboursTarget), n)
	entries := lab.Prober.Conntrack(t, "-d", testlab.TargetIPv4(neighboursTarget).String())
	if assured := strings.Count(strings.Join(entries, "\n"), "[ASSURED]"); assured != n {
		t.Fatalf("%d assured entries, want %d", assured, n)
	}
}

func limitConntrack(t testing.TB, guest testlab.Guest, entries int) {
	t.Helper()
	guest.Sysctl(t, "net.netfilter.nf_conntrack_max", strconv.Itoa(entries))
}

type incidentInFull struct {
	ID       json.RawMessage `json:"id"`
	Reason   string          `json:"reason"`
	Message  string          `json:"message"`
	Started  time.Time       `json:"started"`
	LastSeen time.Time       `json:"last_seen"`
	Results  int             `json:"results"`
	Probes   json.RawMessage `json:"probes"`
	Evidence struct {
		Figures   map[string]json.RawMessage `json:"figures"`
		Consumers []struct {
			Name string `json:"name"`
		} `json:"consumers"`
	} `json:"evidence"`
}

// expectOneIncident checks that the API and the log each have one incident of a reason, and returns it.
func (d *daemon) expectOneIncident(t testing.TB, reason string) incidentInFull {
	t.Helper()
	body := d.get(t, "/api/v1/incidents")
	var found []incidentInFull
	// An emulated machine may also stall the prober, which is an incident of its own.
	for _, i := range decode[struct {
		Incidents []incidentInFull `json:"incidents"`
	}](t, body).Incidents {
		if i.Reason != "prober_stall" {
			found = append(found, i)
		}
	}
	if len(found) != 1 || found[0].Reason != reason {
		t.Fatalf("want one incident of %s: %s", reason, body)
	}
	i := found[0]
	if len(i.ID) == 0 || len(i.Probes) == 0 || i.Message == "" || i.Results < 2 || !i.LastSeen.After(i.Started) {
		t.Errorf("incomplete incident: %s", body)
	}
	if lines := d.logLines(`msg="node incident".*` + reason); len(lines) != 1 {
		t.Errorf("%d lines in the log, want 1: %q", len(lines), lines)
	}
	return i
}

// awaitResult waits for a result, reason and blame, written with slashes between.
func (d *daemon) awaitResult(t testing.TB, name, want string) probeStatus {
	t.Helper()
	return d.await(t, name, "be "+want, func(p probeStatus) bool {
		return p.Last.Result+"/"+p.Last.Reason+"/"+p.Last.Blame == want
	})
}

func (d *daemon) expectNoFailure(t testing.TB, name string) {
	t.Helper()
	if p := d.probe(t, name); p.Counts.Failure > 0 || p.State == "failure" {
		t.Errorf("a healthy target failed: %+v", p)
	}
}
