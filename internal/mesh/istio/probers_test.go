package istio

import (
	"encoding/json"
	"reflect"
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

// What is accepted has one action at each path, and survives being written again, as rewrite does.
func FuzzParseProbers(f *testing.F) {
	f.Add(sample)
	f.Add(`{"/app-health/a/startupz":{"httpGet":{"port":1,"httpHeaders":[{"name":"a","value":"b"}]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		probers, err := ParseProbers(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\n\r\x1b") {
				t.Fatalf("the error is not one plain line: %q", err)
			}
			return
		}
		for path, prober := range probers {
			if prober.actions() != 1 || !strings.HasPrefix(path, "/app-") || strings.Count(path, "/") != 3 {
				t.Fatalf("accepted %q: %+v", path, prober)
			}
			if prober.HTTPGet != nil && len(prober.HTTPGet.Headers) == 0 {
				prober.HTTPGet.Headers = nil
			}
		}
		written, err := json.Marshal(probers)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := ParseProbers(string(written)); err != nil || !reflect.DeepEqual(again, probers) {
			t.Fatalf("%s gave %+v, %v", written, again, err)
		}
	})
}
