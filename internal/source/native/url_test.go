package native

import (
	"fmt"
	"net"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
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
		"a:80":                 "no scheme",
		"htpp://a":             `did you mean "http"`,
		"tcp://a":              "needs a port",
		"tcp://a:0":            "1 to 65535",
		"tcp://a:65536":        "1 to 65535",
		"tcp://a:1/x":          "cannot end in",
		"tcp://::1:80":         "brackets",
		"http://:80":           "no host",
		"http://a//b/c":        "two slashes",
		"http://192.0.2.256/":  "neither an IP address",
		"tcp://[::1%25\xed]:1": "neither an IP address",
		"tcp://a\xed:1":        "neither an IP address",
		"http://u:secret@a/":   "Authorization",
	} {
		if _, err := ParseURL(raw); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", raw, err, want)
		}
	}
}

// An accepted URL gives a valid probe, at the address that net/url finds in it.
func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{" HTTP://a?x=1#f", "https://[::1]/x", "tcp://[fe80::1%25lo]:1/", "syn://192.0.2.1:9", "grpcs://a:3/b%2Fc", "h2c://a/%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		spec, err := ParseURL(raw)
		if err != nil {
			return
		}
		if err := new(spec.WithDefaults()).Validate(); err != nil {
			t.Fatalf("%+v: %v", spec, err)
		}
		u, err := url.Parse(strings.TrimSpace(raw))
		if err != nil {
			return // only the path may be at fault, which is sent as written
		}
		if port, _ := strconv.Atoi(u.Port()); u.Hostname() != spec.Host || port != 0 && port != int(spec.Port) {
			t.Fatalf("got %+v, net/url has %#v", spec, u)
		}
		u.Host = net.JoinHostPort(spec.Host, strconv.Itoa(int(spec.Port)))
		again, err := ParseURL(u.String())
		if again.Path = spec.Path; err != nil || !reflect.DeepEqual(again, spec) {
			t.Fatalf("%s gave %+v, %v; want %+v", u, again, err, spec)
		}
	})
}

func FuzzParseStatuses(f *testing.F) {
	for _, seed := range []string{"200", " 2XX", "200 – 299", "-1", "2-3xx"} {
		f.Add(seed)
	}
	spelling := regexp.MustCompile(`[\s\pZ\v\x{85}+]|\b0+`)
	f.Fuzz(func(t *testing.T, word string) {
		got, ok := parseStatuses(word)
		if !ok {
			return
		}
		switch plain := spelling.ReplaceAllString(strings.ReplaceAll(strings.ToLower(word), "–", "-"), ""); {
		case got.Low < 100 || got.Low > got.High || got.High > 599:
			t.Fatalf("%q gave %v", word, got)
		case plain == fmt.Sprintf("%d-%d", got.Low, got.High):
		case plain == strconv.Itoa(got.Low) && got.High == got.Low:
		case plain == fmt.Sprintf("%dxx", got.Low/100) && got.Low%100 == 0 && got.High == got.Low+99:
		default:
			t.Fatalf("%q gave %v", word, got)
		}
	})
}
