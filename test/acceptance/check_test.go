package acceptance

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func expectText(t testing.TB, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

// podYAML is a running pod whose liveness probe asks /fail of address, and whose readiness probe /.
func podYAML(address, containerID string) string {
	_, port, _ := strings.Cut(address, ":")
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, uid: uid-1}
spec:
  containers:
  - name: app
    ports: [{name: http, containerPort: %s}]
    readinessProbe: {httpGet: {port: http}, periodSeconds: 1, timeoutSeconds: 20}
    livenessProbe: {httpGet: {port: http, path: /fail}, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 1}
status:
  podIP: 127.0.0.1
  containerStatuses: [{name: app, containerID: %q, started: true, state: {running: {startedAt: "2026-01-01T00:00:00Z"}}}]
`, port, containerID)
}

func TestCheckShowsPhasesAndTheExchange(t *testing.T) {
	t.Parallel()
	where := loopback(t)
	p := expectExit(t, where, 1, launch{args: []string{"check", "-v", "--timeout", "20s", "-H", "X-Trace: 7", "http://" + serve(t, where, healthy) + "/fail"}})
	expectText(t, p.Stdout(), `^failure: HTTP 503 \[http_status, blame: target\]\n  connect .*s, response .*s, total .*s\n$`)
	expectText(t, p.Stderr(), `> GET /fail`, `> X-Trace: 7`, `< HTTP/1.1 503`)
}

func TestCheckWaitsForAService(t *testing.T) {
	t.Parallel()
	where := loopback(t)
	var requests atomic.Int32
	address := serve(t, where, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 || r.URL.Path == "/fail" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	p := expectExit(t, where, 0, launch{args: []string{"check", "--wait", "30s", "--timeout", "20s", "http://" + address}})
	if expectText(t, p.Stderr(), `^waiting for .*: HTTP 503\n$`); requests.Load() != 3 {
		t.Errorf("%d requests", requests.Load())
	}
	expectExit(t, where, 1, launch{args: []string{"check", "--wait", "300ms", "http://" + address + "/fail"}})
}

func TestCheckRunsEachProbeOfAManifest(t *testing.T) {
	t.Parallel()
	where := loopback(t)
	p := expectExit(t, where, 1, launch{args: []string{"check", "-f", "-"}, stdin: podYAML(serve(t, where, healthy), "a")})
	expectText(t, p.Stdout(), `shop/web/app/readiness +http://\S+ +success`, `shop/web/app/liveness +http://\S+/fail +failure +\S+ +HTTP 503`)
}

func TestKubeletMetricsFollowAPodsLife(t *testing.T) {
	t.Parallel()
	where, dir := loopback(t), publicDir(t)
	address := serve(t, where, healthy)
	writeFile(t, dir, "pod.yaml", podYAML(address, "a"))
	d := startDaemon(t, where, launch{args: []string{"-f", dir, "--kubelet-metrics"}})
	const labels = `container="app",namespace="shop",pod="web",`
	const failed = `prober_probe_total{` + labels + `pod_uid="uid-1",probe_type="Liveness",result="failed"} `
	d.await(t, "shop/web/app/readiness", "pass thrice", func(p probeStatus) bool { return p.Counts.Success >= 3 })
	metrics := d.get(t, "/metrics")
	// The failed liveness probe is on hold, so it has run only once.
	expectText(t, metrics, failed+"1\n", `prober_probe_total{`+labels+`pod_uid="uid-1",probe_type="Readiness",result="successful"} \d`,
		`prober_probe_duration_seconds_bucket{`+labels+`probe_type="Readiness",le="0.005"}`)
	if strings.Contains(metrics, `probe_type="Liveness",le=`) {
		t.Error("a failed run was timed")
	}
	writeFile(t, dir, "pod.yaml", podYAML(address, "b"))
	testlab.Eventually(t, "the new container to be probed", func() bool { return strings.Contains(d.get(t, "/metrics"), failed+"2\n") })
	writeFile(t, dir, "pod.yaml", "probes: []\n")
	testlab.Eventually(t, "the series to go", func() bool { return !strings.Contains(d.get(t, "/metrics"), `pod="web"`) })
}
