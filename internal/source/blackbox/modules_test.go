package blackbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

// specOf makes a probe by a module that is written in flow style.
func specOf(t *testing.T, module string, target Target) probe.Spec {
	t.Helper()
	modules, faults := Read([]byte("modules: {m: {" + module + "}}"))
	if len(faults) > 0 {
		t.Fatalf("%s: %v", module, faults)
	}
	target.Module = "m"
	spec, err := modules.Spec(target)
	if err != nil {
		t.Fatalf("%s: %v", module, err)
	}
	return spec
}

func TestDefaultsAreTheExporters(t *testing.T) {
	want := probe.Spec{
		Name: "m:https://shop.test/a?***", Module: "m", Instance: "https://shop.test/a?***",
		Kind: probe.Readiness, Protocol: probe.HTTP, Host: "shop.test", Port: 443, Path: "/a?b",
		Family: probe.Family{Version: 6, Fallback: true}, TLS: &probe.TLS{Verify: true},
		Headers: []probe.Header{{Name: "User-Agent", Value: "Blackbox-Exporter/0.28.0"}},
		Request: &probe.Request{Method: "GET", Redirects: probe.AnyHost},
		Expect:  &probe.Expect{Statuses: []probe.StatusRange{{Low: 200, High: 299}}, WholeBody: true, FailOnBrokenBody: true},
		Period:  10 * time.Second, Timeout: 9500 * time.Millisecond, SuccessThreshold: 1, FailureThreshold: 1, Close: probe.Abort,
	}
	if diff := cmp.Diff(want, specOf(t, "prober: http", Target{Address: "https://shop.test/a?b"})); diff != "" {
		t.Error(diff)
	}
}

// These are the values that the comparison with the exporter does not show.
func TestValues(t *testing.T) {
	here, _ := os.Getwd()
	timeout := func(s probe.Spec) string { return s.Timeout.String() }
	limit := func(s probe.Spec) string { return fmt.Sprint(s.Expect.BodyLimit) }
	address := func(s probe.Spec) string { return s.Address() }
	for _, c := range []struct {
		module string
		target Target
		get    func(probe.Spec) string
		want   string
	}{
		{"prober: http, timeout: 5s", Target{}, timeout, "5s"},
		{"prober: http, timeout: 30s", Target{}, timeout, "9.5s"},
		{"prober: http, timeout: 30s", Target{Period: time.Minute, Timeout: time.Minute}, timeout, "30s"},
		{"prober: http", Target{Period: 2 * time.Second}, timeout, "1.5s"},
		{"prober: http, timeout: 5s", Target{Period: 200 * time.Millisecond}, timeout, "200ms"},
		{"prober: http, http: {body_size_limit: 1MB}", Target{}, limit, "1048576"},
		{"prober: http, http: {body_size_limit: 1.5KiB10B}", Target{}, limit, "1546"},
		{"prober: http", Target{Address: "h:80"}, func(s probe.Spec) string { return header(&s, "Host") }, "h:80"},
		{"prober: grpc", Target{Address: "https://h"}, address, "h:80"},
		{"prober: grpc, grpc: {tls: true}", Target{Address: "[::1]"}, address, "[::1]:443"},
		{"prober: http", Target{Address: "HTTPS://h", Hostname: "v.test"}, func(s probe.Spec) string { return s.TLS.ServerName + " " + header(&s, "Host") }, "v.test v.test"},
		{"prober: http, http: {body_file: b.txt}", Target{}, func(s probe.Spec) string { return s.Request.BodyFile }, filepath.Join(here, "b.txt")},
		{"prober: http, http: {http_headers: {K: {values: [a], secrets: [b], files: [/c]}}}", Target{}, func(s probe.Spec) string { return fmt.Sprint(s.Headers[:3]) }, "[{K a } {K b } {K  /c}]"},
		{"prober: grpc, grpc: {metadata: {k: [a, b]}}", Target{}, func(s probe.Spec) string { return fmt.Sprint(s.Headers) }, "[{k a } {k b }]"},
		{"prober: tcp, tcp: {query_response: [{send: !!binary AAAACATSFi8=}, {expect_bytes: S}]}", Target{}, func(s probe.Spec) string { return s.Steps[0].Send + s.Steps[1].ExpectBytes }, "\x00\x00\x00\x08\x04\xd2\x16\x2f\nS"},
		{"prober: http, http: {enable_http3: false, proxy_url: ''}, tcp: {source_ip_address: 127.0.0.1}", Target{}, func(s probe.Spec) string { return s.Inactive }, ""},
	} {
		if c.target.Address == "" {
			c.target.Address = "h:1"
		}
		if got := c.get(specOf(t, c.module, c.target)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.module, got, c.want)
		}
	}
}

func TestModuleThatNeedsMoreIsNeverRun(t *testing.T) {
	for module, want := range map[string]string{
		"prober: icmp":                                                           "icmp",
		"prober: dns, dns: {query_name: a}":                                      "dns",
		"prober: http, http: {oauth2: {client_id: a}}":                           "OAuth",
		"prober: http, http: {fail_if_body_json_matches_cel: 'body.a'}":          "CEL",
		"prober: http, http: {fail_if_body_json_not_matches_cel: 'false'}":       "CEL",
		"prober: http, http: {proxy_url: 'http://p'}":                            "proxy",
		"prober: http, http: {proxy_from_environment: true}":                     "proxy",
		"prober: http, http: {enable_http3: true}":                               "HTTP/3",
		"prober: http, http: {compression: br}":                                  "brotli",
		"prober: http, http: {basic_auth: {password_ref: a}}":                    "secret manager",
		"prober: http, http: {fail_if_ssl: true, fail_if_not_ssl: true}":         "nothing could pass",
		"prober: tcp, tcp: {source_ip_address: 127.0.0.1}":                       "source address",
		"prober: tcp, tcp: {tls: true, query_response: [{starttls: true}]}":      "TLS within TLS",
		"prober: tcp, tcp: {query_response: [{expect: a, labels: [{name: b}]}]}": "labels",
	} {
		if got := specOf(t, module, Target{Address: "h:1"}); !strings.Contains(got.Inactive, want) || got.Host != "" {
			t.Errorf("%s: got %q at %q, want %q", module, got.Inactive, got.Host, want)
		}
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	const head = "modules:\n  m:\n    prober: http\n"
	for text, want := range map[string]string{
		"":                                   `line 1: expected blackbox_exporter's "modules"`,
		"modules:\n  m:\n    prober: htp\n":  `line 3: prober: it is not known; did you mean "http"?`,
		"modules:\n  m:\n    timeout: 1s\n":  "line 2: the module has no prober",
		head + "    timeout: 5\n":            "line 4: timeout: expected a number and its unit",
		head + "  m: {prober: tcp}\n":        "line 4: modules: this key is already given at line 2",
		head + "    http:\n      metod: GET": `line 5: unknown field in http; did you mean "method"?`,
		head + "    http:\n      fail_if_body_matches_regexp:\n      - a\n      - (": "line 7: fail_if_body_matches_regexp: not a regular expression: missing closing )",
		head + "    http: {bearer_token: a, basic_auth: {username: b}}":              "line 4: http: give only one of",
		head + "    http: {tls_config: {cert_file: a}}":                              "line 4: tls_config: a client certificate and its key",
		"kind: ConfigMap\ndata:\n  c.yml: |\n    modules:\n      m: {prober: x}\n":   "line 3: c.yml: at its line 2: prober:",
	} {
		if _, faults := Read([]byte(text)); len(faults) != 1 || !strings.HasPrefix(faults[0].Error(), want) {
			t.Errorf("%q: got %v, want %s", text, faults, want)
		}
	}
}

func TestPublicModules(t *testing.T) {
	for file, want := range map[string]string{
		"blackbox.yml":                   "14: http_3xx icmp icmp_ttl5 ssh_banner_extract websocket",
		"blackbox-good.yml":              "11: dns_test icmp_test",
		"kube-prometheus-configmap.yaml": "6: ",
		"example.yml": "27: dns_soa dns_tcp_example dns_udp_example http_2xx_oauth_client_credentials http_json_cel_match http_with_proxy " +
			"http_with_proxy_and_headers icmp_example unix_socket_ping websocket_example_basic_auth websocket_example_bearer_token",
	} {
		data, err := os.ReadFile(filepath.Join(testlab.Shared(t), "samples", "blackbox", file))
		modules, faults := Read(data)
		if err != nil || len(faults) > 0 {
			t.Fatal(file, err, faults)
		}
		var inactive []string
		for name := range modules {
			if spec, err := modules.Spec(Target{Module: name, Address: "h:1"}); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if spec.Inactive != "" {
				inactive = append(inactive, name)
			}
		}
		slices.Sort(inactive)
		if got := fmt.Sprintf("%d: %s", len(modules), strings.Join(inactive, " ")); got != want {
			t.Errorf("%s: got %s", file, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(secretModules, "https://u:p@h/a?b")
	f.Add("modules: {m: {prober: tcp, tcp: {query_response: [{expect: a, send: !!binary AA==, starttls: true}]}}}", "[::1]:25")
	f.Add("kind: ConfigMap\ndata: {a: 'modules: {m: {prober: grpc}}'}", "http://h")
	f.Fuzz(func(t *testing.T, text, address string) {
		modules, faults := Read([]byte(text))
		if modules == nil && len(faults) == 0 {
			t.Fatal("neither modules nor an error")
		}
		for name := range modules {
			spec, err := modules.Spec(Target{Module: name, Address: address})
			if err == nil && (spec.Validate() != nil || spec.Inactive == "" && (spec.Host == "" || spec.Port == 0)) {
				t.Fatalf("%q gives %+v", address, spec)
			}
		}
	})
}
