package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestBlackboxAlertsGoOnWorkingInPrometheus(t *testing.T) {
	t.Parallel()
	where, dir := loopback(t), publicDir(t)
	up, down := serve(t, where, healthy), serve(t, where, unavailable)
	certificate := selfSigned(t)
	listener := where.Listen(t, "127.0.0.1:0")
	t.Cleanup(serveScheme(t, "https", listener, certificate))
	secure := listener.Addr().String()
	modules := writeFile(t, dir, "blackbox.yml", `modules: {http_2xx: {prober: http}, icmp: {prober: icmp},
  tls: {prober: tcp, tcp: {tls: true, tls_config: {insecure_skip_verify: true}}}}`)
	targets := writeFile(t, dir, "targets.yaml", fmt.Sprintf(`
- {targets: [%[1]q, %[2]q, "%[1]s/?hunter2", "%[1]s/?hunter3"], labels: {job: web, a.b: c, __scrape_interval__: 500ms}}
- {targets: [%[3]q], labels: {module: tls, __scrape_interval__: 500ms}}
- {targets: [127.0.0.1], labels: {module: icmp}}
`, up, down, secure))
	args := []string{"-f", targets, "--blackbox-modules", modules, "--blackbox-metrics"}
	d := startDaemon(t, where, launch{args: args})
	p := startPrometheus(t, where, d, 9090, []string{""})
	for _, expr := range []string{
		`count(probe_success == 1) == 4 and count(probe_success == 0) == 2 and count(probe_duration_seconds > 0) == 5`,
		fmt.Sprintf(`probe_success{job="web", module="http_2xx", a_b="c", instance=%q} == 1`, up),
		fmt.Sprintf(`probe_http_status_code{instance=%q} == %d and probe_success == 0`, down, http.StatusServiceUnavailable),
		fmt.Sprintf(`probe_ssl_earliest_cert_expiry{job="nolinger", instance=%q} == %d`, secure, certificate.Leaf.NotAfter.Unix()),
		`probe_success{module="icmp", instance="127.0.0.1"} == 0`,
		`count(probe_success{nolinger_probe!=""}) == 1`,
	} {
		p.awaitData(t, expr)
	}
	if strings.Contains(d.get(t, "/metrics"), "hunter") {
		t.Error("a query reached the metrics")
	}
	d.stop(t)
	capped := startDaemon(t, where, launch{args: append(args, "--max-probe-series", "1")})
	testlab.Eventually(t, "the cap to keep the failing target, and count the rest", func() bool {
		text := capped.get(t, "/metrics")
		return strings.Contains(text, fmt.Sprintf(`probe_success{a_b="c",instance=%q,job="web",module="http_2xx"} 0`, down)) &&
			strings.Contains(text, `targets_without_series{result="failure"} 1`) && strings.Contains(text, `targets_without_series{result="success"} 4`)
	})
}
