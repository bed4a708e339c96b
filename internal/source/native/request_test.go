package native

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/probe"
)

func TestRequestsAndExpectations(t *testing.T) {
	const web = "url: 'http://localhost', "
	for _, c := range []struct {
		fields, err string
		request     *probe.Request
		expect      *probe.Expect
	}{
		{fields: web + "method: null, body: null, redirects: null, expect: {notBody: null}"},
		{fields: web + `method: post, body: " a\n", redirects: none`, request: &probe.Request{Method: "POST", Body: " a\n", Redirects: probe.NoRedirects}},
		{fields: web + "redirects: anyHost", request: &probe.Request{Redirects: probe.AnyHost}},
		{fields: web + "expect: {notBody: down}", expect: &probe.Expect{NotBodies: []string{"down"}, WholeBody: true}},
		{fields: web + "expect: {headers: {X-Role: ^leader$}}", expect: &probe.Expect{Headers: []probe.HeaderMatch{{Name: "X-Role", Pattern: "^leader$"}}}},
		{fields: web + "expect: {headers: {X-Role: }}", err: "give a pattern"},
		{fields: web + "expect: {headers: {X-Role: ''}}", expect: &probe.Expect{Headers: []probe.HeaderMatch{{Name: "X-Role"}}}},
		{fields: web + "body: secret", err: "use expect.body"},
		{fields: web + "method: POST, body: {secret: 1}", err: "body"},
		{fields: web + "method: GET /secret", err: "one word"},
		{fields: web + "method: HEAD, expect: {notBody: a}", err: "no body to match"},
		{fields: web + "redirects: qqqqqqqq", err: "anyHost"},
		{fields: web + "expect: {notBody: ''}", err: "nothing could pass"},
		{fields: web + "expect: {notBody: (}", err: "not a regular expression"},
		{fields: web + "expect: {headers: {a b: c}}", err: "not a header name"},
		{fields: "url: 'tcp://localhost:1', redirects: none", err: "only an HTTP probe"},
		{fields: "url: 'tcp://localhost:1', expect: {headers: {a: b}}", err: "only an HTTP probe"},
	} {
		var found source.Findings
		if err := document.Read([]byte("probes: [{"+c.fields+"}]"), NewReader("", "", &found).Read); err != nil {
			t.Fatal(err)
		}
		switch said := fmt.Sprint(found.Errors); {
		case (len(found.Errors) > 0) != (c.err != "") || !strings.Contains(said, c.err) || strings.Contains(said, "secret"):
			t.Errorf("%s: got %s, want %q", c.fields, said, c.err)
		case c.err != "":
		case !reflect.DeepEqual(found.Probes[0].Request, c.request) || !reflect.DeepEqual(found.Probes[0].Expect, c.expect):
			t.Errorf("%s: got %+v and %+v", c.fields, found.Probes[0].Request, found.Probes[0].Expect)
		}
	}
}
