package blackbox

import (
	"fmt"
	"strings"
	"testing"
)

const canary = "canary"

const secretModules = `modules:
  basic:
    prober: http
    http:
      body: canary
      basic_auth:
        username: canary
        password: canary
      headers:
        X-Key: canary
      http_headers:
        X-Other:
          secrets:
          - canary
      tls_config:
        cert: canary
        key: canary
  bearer:
    prober: http
    http:
      bearer_token: canary
      proxy_url: http://u:canary@p
  other:
    prober: http
    http:
      authorization:
        credentials: canary
      oauth2:
        client_secret: canary
  tcp:
    prober: tcp
    tcp:
      query_response:
      - send: canary
      - expect: canary
  grpc:
    prober: grpc
    grpc:
      metadata:
        authorization:
        - canary
`

func TestNoSlipOnASecretsLineShowsIt(t *testing.T) {
	var slips [][2]string
	for _, value := range []string{
		"*canary", "&a [*a, canary]", "!canary", "!canary!a b", "!!binary canary!", "!!int canary", `"canary`, `"\canary"`, `"canary\n"`, "'canary' a", "[canary]", "[canary",
		"{canary}", "{canary: a, canary: b}", "canary: a", "@canary", "%canary", "|canary", "(canary", "\n" + canary, strings.Repeat(canary, 20_000),
	} {
		slips = append(slips, [2]string{canary, value})
	}
	slips = append(slips, [][2]string{{": ", ":"}, {": ", " "}, {": ", "="}, {": ", " canary: "}, {"  ", ""}, {"    ", ""}, {"  ", "    "}, {"  ", "\t"}, {"- ", ""}}...)
	lines, refused := strings.SplitAfter(secretModules, "\n"), 0
	for i, line := range lines {
		for _, slip := range slips {
			if !strings.Contains(line, canary) {
				break
			}
			wrong := strings.Replace(line, slip[0], slip[1], 1)
			modules, faults := Read([]byte(strings.Join(lines[:i], "") + wrong + strings.Join(lines[i+1:], "")))
			shown := fmt.Sprint(faults)
			for _, name := range []string{"basic", "bearer", "other", "tcp", "grpc"} {
				spec, err := modules.Spec(Target{Module: name, Address: "h:1"})
				shown += fmt.Sprint(spec.Name, spec.Inactive, err)
			}
			if refused += len(faults); strings.Contains(shown, canary[1:]) {
				t.Errorf("%.80q shows it: %.400s", wrong, shown)
			}
		}
	}
	if refused < 200 {
		t.Errorf("only %d slips were errors", refused)
	}
}

func TestTargetsSecretIsHidden(t *testing.T) {
	modules, _ := Read([]byte("modules: {http: {prober: http}, tcp: {prober: tcp}, grpc: {prober: grpc}, icmp: {prober: icmp}}"))
	for address, want := range map[string]string{
		"http://u:canary@h/a":      "http://***@h/a",
		"canary@h:1":               "***@h:1",
		"u:canary@h:bad":           "***@h:bad",
		"http://h/a?key=canary":    "http://h/a?***",
		"http://h/a?canary@b":      "http://h/a?***",
		"h/a#canary":               "h/a#***",
		"http://u:can/canary@h/":   "http://***@h/",
		"http://u:12/canary@h/":    "http://***@h/",
		"http://u:canary/@h/":      "http://***@h/",
		"http://u:canary?a@h/":     "http://***",
		"http://u:%canary@h/":      "http://***@h/",
		"ftp://u:canary@h/?canary": "ftp://***@h/?***",
		"https://h/users/@me":      "https://h/users/@me",
	} {
		for name := range modules {
			spec, err := modules.Spec(Target{Module: name, Address: address})
			if err == nil && spec.Target() != want || strings.Contains(fmt.Sprint(spec.Name, spec.Instance, spec.Inactive, err), canary) {
				t.Errorf("%s by %s: got %s at %s, %v", address, name, spec.Name, spec.Target(), err)
			}
		}
	}
}
