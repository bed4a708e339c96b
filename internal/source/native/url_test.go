package native

import (
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]string{
		" HTTP://a ":              "http://a:80/",
		"http://a?x=1#f":          "http://a:80/?x=1",
		"http://a:81/%zz":         "http://a:81/%zz",
		"https://[::1]/x":         "https://[::1]:443/x",
		"tcp://[fe80::1%25lo]:1/": "tcp://[fe80::1%lo]:1",
		"h2c://a:2/x":             "h2c://a:2/x",
		"syn://192.0.2.1:65535":   "syn://192.0.2.1:65535",
		"grpc://a:3":              "grpc://a:3",
		"grpcs://a:3/pkg.Service": "grpcs://a:3/pkg.Service",
	} {
		if spec, err := ParseURL(raw); err != nil || spec.Target() != want {
			t.Errorf("%q: got %s, %v; want %s", raw, spec.Target(), err, want)
		}
	}
}

func TestParseURLRefuses(t *testing.T) {
	for raw, want := range map[string]string{
		"a:80":                "no scheme",
		"htpp://a":            `did you mean "http"`,
		"tcp://a":             "needs a port",
		"tcp://a:0":           "1 to 65535",
		"tcp://a:65536":       "1 to 65535",
		"tcp://a:1/x":         "cannot end in",
		"tcp://::1:80":        "brackets",
		"http://:80":          "no host",
		"http://a//b/c":       "two slashes",
		"http://192.0.2.256/": "neither an IP address",
		"http://u:secret@a/":  "Authorization",
	} {
		if _, err := ParseURL(raw); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", raw, err, want)
		}
	}
}
