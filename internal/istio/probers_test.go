package istio

import (
	"encoding/json"
	"strings"
	"testing"
)

const sample = `{"/app-health/a/livez":{"httpGet":{"path":"/ok?deep=1","port":8443,"scheme":"HTTPS"},"timeoutSeconds":2},` +
	`"/app-health/b/readyz":{"grpc":{"port":9000,"service":null}},"/app-lifecycle/a/prestopz":{"tcpSocket":{"port":70000}}}`

func TestParseProbers(t *testing.T) {
	for text, want := range map[string]string{
		"":     "{}",
		sample: sample,
		`{"/app-lifecycle/a/livez":{"tcpSocket":{"port":1},"other":2}}`:      `{"/app-lifecycle/a/livez":{"tcpSocket":{"port":1}}}`,
		`{"/app-health/a/livez":{"httpGet":{"port":"8080"}}}`:                "invalid prober config for /app-health/a/livez, the port must be int type",
		`{"/app-health/a/livez":{"grpc":{"port":"grpc"}}}`:                   "the port must be int type",
		`{"/app-health/a/livez":null}`:                                       "exactly one of",
		`{"/app-health/a/livez":{"grpc":{"port":1},"tcpSocket":{"port":1}}}`: "exactly one of",
		`{"/app-health/a/b/livez":{"tcpSocket":{"port":1}}}`:                 "invalid prober path",
		`{"/app-health/a/livez"`:                                             "is not a JSON object",
	} {
		probers, err := ParseProbers(text)
		got, _ := json.Marshal(probers)
		if err == nil && string(got) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %s, %v; want %s", text, got, err, want)
		}
	}
}
