package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestModulesSecretsAreSentAndNeverShown(t *testing.T) {
	t.Parallel()
	const modules = `modules:
  http_2xx: {prober: http}
  basic:
    prober: http
    http: {method: POST, body: canary, headers: {X-Key: canary}, basic_auth: {username: canary, password: canary}}
  bearer: {prober: http, http: {bearer_token: canary, http_headers: {X-Key: {secrets: [canary]}}}}
  key: {prober: tcp, tcp: {tls: true, tls_config: {cert: canary, key: canary}}}
  talk: {prober: tcp, tcp: {query_response: [{send: "canary\r\n"}, {expect: never}]}}
  grpc: {prober: grpc, timeout: 1s, grpc: {metadata: {authorization: [canary]}}}
  oauth: {prober: http, http: {oauth2: {client_secret: canary}, proxy_url: "http://u:canary@127.0.0.1:1"}}
`
	where, dir := loopback(t), publicDir(t)
	var received atomic.Bool
	address := serve(t, where, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer canary" {
			received.Store(true)
		}
		if r.URL.Path == "/loop" || r.URL.Path == "/away" {
			w.Header().Set("Location", map[string]string{"/loop": r.RequestURI, "/away": "http://u:canary@127.0.0.1:1/?canary"}[r.URL.Path])
			w.WriteHeader(http.StatusFound)
			return
		}
		http.Error(w, "no", http.StatusForbidden)
	})
	list := fmt.Sprintf("- targets: ['http://u:canary@%s/?canary', '%[1]s/loop?canary', '%[1]s/away', 'https://u:canary@127.0.0.1:1/?canary']\n", address)
	for _, module := range []string{"basic", "bearer", "key", "talk", "grpc"} {
		list += fmt.Sprintf("- {targets: ['%s'], labels: {module: %s}}\n", address, module)
	}
	list += fmt.Sprintf("- {targets: ['u:canary@%s/?canary'], labels: {module: oauth}}\n", address)
	list = strings.ReplaceAll(strings.Replace(list, "']\n", "']\n  labels: {module: http_2xx}\n", 1), "{module:", "{__scrape_interval__: 300ms, module:")
	args := []string{"-f", writeFile(t, dir, "targets.yml", list), "--blackbox-modules", writeFile(t, dir, "blackbox.yml", modules)}

	shown := map[string]string{}
	for command, status := range map[string]int{"validate": 0, "validate --json": 0, "check": 1, "check --json": 1} {
		p := expectExit(t, where, status, launch{args: append(strings.Fields(command), args...)})
		shown[command] = p.Stdout() + p.Stderr()
	}
	d := startDaemon(t, where, launch{args: append(args, "--blackbox-metrics")})
	testlab.Eventually(t, "all but the inactive probe to run", func() bool {
		ran := 0
		for _, p := range d.probes(t) {
			ran += min(p.Counts.runs(), 1)
		}
		return ran == 9
	})
	writeFile(t, dir, "blackbox.yml", strings.Replace(modules, "password: canary", "password:canary", 1))
	testlab.Eventually(t, "the error to be logged", func() bool { return len(d.logLines("unknown field in basic_auth")) > 0 })
	for _, route := range []string{"/", "/metrics", "/api/v1/probes", "/api/v1/status", "/api/v1/incidents"} {
		shown[route] = d.get(t, route)
	}
	shown["the log"] = d.Stderr()
	for place, text := range shown {
		for line := range strings.Lines(text) {
			// The second is the first in base64.
			if strings.Contains(line, "canary") || strings.Contains(line, "Y2FuYXJ5") {
				t.Errorf("%s shows a secret: %.400s", place, line)
			}
		}
	}
	if !received.Load() || !strings.Contains(shown["/api/v1/probes"], "bearer:"+address) {
		t.Error("the probe with a token was not both run and listed")
	}
}
