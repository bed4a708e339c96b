package native

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
)

func TestStepsAndTLSURLs(t *testing.T) {
	for text, want := range map[string]string{
		`url: "tls://a:1", tls: {verify: true}`:                               `tls://a:1 []`,
		`url: "tcp://a:1", steps: [{send: "$a${1} "}, {expect: b}]`:           `tcp://a:1 [{  $a${1}  false} {b   false}]`,
		`url: "tcp://a:1", steps: [{expect: "(?P<n>b)", send: "$x${1}${n}"}]`: `$$x${1}${n} false`,
		`url: "tcp://a:1", tls: {verify: true}, steps: [{starttls: true}]`:    `tcp://a:1 [{   true}]`,
		`url: "tls://a"`: "a tls URL needs a port",
		`url: "tls://a:1", steps: [{starttls: true}]`:                 "begins in plaintext",
		`url: "tls://a:1", close: silent`:                             "neither TLS nor steps",
		`url: "http://a", steps: [{send: a}]`:                         "only a TCP probe",
		`url: "tcp://a:1", tls: {verify: true}, steps: [{send: a}]`:   "the probe is plaintext",
		`url: "tcp://a:1", steps: [{send: a, expect: b}]`:             "begin a new step",
		`url: "tcp://a:1", steps: [{expect: b, send: "hunter2${1}"}]`: "names no group",
		`url: "tcp://a:1", steps: [{expect: ""}]`:                     "a step needs",
		`url: "tcp://a:1", steps: [{expect: "("}]`:                    "not a regular expression",
		`url: "tcp://a:1", steps: ["AUTH hunter2"]`:                   "steps",
	} {
		var found source.Findings
		err := document.Read([]byte("probes: [{"+text+"}]"), NewReader("", "", &found).Read)
		got := fmt.Sprint(err, found.Errors)
		for _, spec := range found.Probes {
			got = fmt.Sprint(spec.Name, " ", spec.Steps)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
