package files

import (
	"strings"
	"testing"
)

func TestNoSecretOfAURLReachesAProblemOrAName(t *testing.T) {
	const password = "Authorization header"
	for url, want := range map[string]string{
		"http://u:hush@a/":           password,
		"http://u:hush/x@a/":         password,
		"http://u:hush#@a/":          password,
		"http://u:hush?x@a/":         password,
		"http://u:42/hush@a/":        password,
		"http://u:42?hush@a/":        password,
		"grpc://u:42/hush@a:1":       password,
		"tcp://u:42/hush@a:1":        password,
		"u:hush@a/?next=http://b":    password,
		"a/?t=hush&next=http://b":    "no scheme",
		"a/health?t=hush":            "",
		"tcp://a:1?t=hush":           "query",
		"http://a:80&t=hush":         "invalid port",
		"http://a/health?token=hush": "",
	} {
		for _, text := range []string{`probes: [{url: "URL"}]`, `[{targets: ["URL"]}]`} {
			set := loadText(strings.Replace(text, "URL", url, 1), "")
			said := names(set)
			for _, problem := range set.Problems {
				said += " " + problem.Message
			}
			if said == "" || strings.Contains(said, "hush") || !strings.Contains(said, want) {
				t.Errorf("%s in %s: got %q, want %q", url, text, said, want)
			}
		}
	}
}
