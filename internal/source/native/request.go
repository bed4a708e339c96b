package native

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/probe"
)

func (e *entry) decodeRequest(f document.Field) (err error) {
	switch f.Key {
	case "method":
		if e.request.Method, err = f.Word(); err == nil && !httpguts.ValidHeaderFieldName(e.request.Method) {
			return f.Errorf("expected one word, such as HEAD or POST")
		}
		e.request.Method = strings.ToUpper(e.request.Method)
	case "body":
		e.request.Body, err = f.Verbatim()
	default:
		e.request.Redirects, err = document.Enum(f, probe.SameHost, probe.AnyHost, probe.NoRedirects)
	}
	return err
}

// addRequest leaves the spec without a Request unless the entry asks for one.
func (e *entry) addRequest(spec *probe.Spec, n *document.Node) error {
	if e.request == (probe.Request{}) {
		return nil
	}
	for _, key := range []string{"method", "body", "redirects"} {
		if spec.Protocol != probe.HTTP && n.Get(key).Kind != document.Null {
			return misplaced(n, key, "only an HTTP probe makes a request")
		}
	}
	switch {
	case e.request.Body != "" && e.request.Method == "":
		// Taken for expect.body, it would check nothing and pass.
		return misplaced(n, "body", "this is sent, so give a method such as POST; to match the reply, use expect.body")
	case e.request.Method == http.MethodHead && (e.expect.Body != "" || len(e.expect.NotBodies) > 0):
		return misplaced(n, "method", "the reply to HEAD has no body to match")
	}
	spec.Request = new(e.request)
	return nil
}
