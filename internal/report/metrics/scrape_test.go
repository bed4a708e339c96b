package metrics

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/shield"
	"github.com/nolinger/nolinger/probe"
)

// scraper serves the metrics of a daemon that holds probes and runs none.
func scraper(t *testing.T, node conntrack.Snapshot) (*Metrics, *daemon.Daemon, func() string) {
	t.Helper()
	return scraperOf(t, node, shield.Status{Mode: shield.Off, Requested: shield.Off})
}

func scraperOf(t *testing.T, node conntrack.Snapshot, status shield.Status) (*Metrics, *daemon.Daemon, func() string) {
	t.Helper()
	d, err := daemon.New(daemon.Options{Accounting: conntrack.Off})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Run(t.Context()) }) // the context has ended, so this only releases it
	m := New("test", true)
	m.Node = func() conntrack.Snapshot { return node }
	m.Shield = func() shield.Status { return status }
	handler := m.Handler(d)
	return m, d, func() string {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if answer.Code != http.StatusOK {
			t.Fatalf("status %d: %s", answer.Code, answer.Body)
		}
		return answer.Body.String()
	}
}

func expectCount(t *testing.T, scrape, part string, want int) {
	t.Helper()
	if got := strings.Count(scrape, part); got != want {
		t.Errorf("%q occurs %d times, want %d", part, got, want)
	}
}

func runOnce(t *testing.T, m *Metrics, d *daemon.Daemon, specs ...probe.Spec) {
	t.Helper()
	for i := range specs {
		specs[i].Protocol, specs[i].Host, specs[i].Port = probe.TCP, "127.0.0.1", 1
	}
	if err := d.Apply("test", specs); err != nil {
		t.Fatal(err)
	}
	for status := range d.Probes() {
		m.Observe(daemon.Run{Spec: status.Spec, Result: probe.Result{Outcome: probe.Success, Reason: probe.ReasonOK, Blame: probe.BlameNone}})
	}
}

func TestOddLabelsCostNeitherTheScrapeNorTheirSeries(t *testing.T) {
	m, d, scrape := scraper(t, conntrack.Snapshot{Consumers: []conntrack.Consumer{{Name: "twin"}, {Name: "twin"}}})
	runOnce(t, m, d, probe.Spec{Name: "a\xff"}, probe.Spec{Name: "a\xfe"}, probe.Spec{Name: "b\"\n"})
	text := scrape()
	expectCount(t, text, "\nnolinger_probe_state{", 2)
	expectCount(t, text, "\nprober_probe_total{container=\"a\uFFFD\"", 1)
	expectCount(t, text, "\nnolinger_consumer_connects_total{", 1)
}

// The node's own consumers come last when pods, which have ports of their own, are busier.
func TestEveryListedConsumerHasSeries(t *testing.T) {
	consumers := make([]conntrack.Consumer, 32)
	for i := range consumers {
		consumers[i].Name = strconv.Itoa(i)
	}
	_, _, scrape := scraper(t, conntrack.Snapshot{Consumers: consumers})
	expectCount(t, scrape(), "\nnolinger_consumer_connects_total{", len(consumers))
}

func TestOnlyTheFullestHoldersHaveSeries(t *testing.T) {
	var node conntrack.Snapshot
	for i := range byte(16) {
		node.Conntrack.Holders = append(node.Conntrack.Holders, conntrack.Holder{
			Source: netip.AddrFrom4([4]byte{192, 0, 2, i}), Pod: "batch/resolver", Protocol: "udp", Destination: "192.0.2.53:53", Entries: 99 - uint64(i),
		})
	}
	_, _, scrape := scraper(t, node)
	expectCount(t, scrape(), "\nnolinger_conntrack_holder_entries{", 10)
	expectCount(t, scrape(), `{destination="192.0.2.53:53",namespace="batch",pod="resolver",protocol="udp",source="192.0.2.0"} 99`, 1)
}

func TestATableWithNoLimitIsNotFull(t *testing.T) {
	_, _, scrape := scraper(t, conntrack.Snapshot{Conntrack: conntrack.Table{Entries: new(uint64(5)), Max: new(uint64(0))}})
	expectCount(t, scrape(), "\nnolinger_conntrack_entries 5\n", 1)
	expectCount(t, scrape(), "nolinger_conntrack_entries_limit", 0)
}

func TestFaultsBeginAtZero(t *testing.T) {
	m, d, scrape := scraper(t, conntrack.Snapshot{})
	runOnce(t, m, d, probe.Spec{})
	expectCount(t, scrape(), `{blame="node",protocol="tcp",reason="conntrack_full",result="unknown"} 0`, 1)
	expectCount(t, scrape(), `{blame="target",protocol="tcp",reason="refused",result="failure"} 0`, 1)
}

func TestAPodMadeAgainKeepsItsHistogramAndARemovedOneNothing(t *testing.T) {
	m, d, scrape := scraper(t, conntrack.Snapshot{})
	for _, uid := range []string{"old", "new"} {
		runOnce(t, m, d, probe.Spec{Container: &probe.Container{Name: "app", Pod: "web", Namespace: "shop", PodUID: uid}})
	}
	expectCount(t, scrape(), `pod_uid="old"`, 0)
	expectCount(t, scrape(), `prober_probe_duration_seconds_count{container="app",namespace="shop",pod="web",probe_type="Readiness"} 2`, 1)
	runOnce(t, m, d)
	expectCount(t, scrape(), "prober_probe_", 0)
}
