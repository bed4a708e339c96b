package probe

import (
	"strings"
	"testing"
)

func TestValidateHTTP(t *testing.T) {
	const foreign = "a container's probe cannot"
	pod := &Container{}
	for i, c := range []struct {
		spec Spec
		want string
	}{
		{Spec{Request: &Request{Method: "POST", Body: "a", Redirects: AnyHost}, Auth: &Auth{Scheme: "Basic"}}, ""},
		{Spec{Request: &Request{Method: "GET /"}}, "one word"},
		{Spec{Request: &Request{Body: "a", BodyFile: "b"}}, "both a body"},
		{Spec{Request: &Request{Redirects: "all"}}, "sameHost"},
		{Spec{Request: &Request{RedirectTLS: &TLS{KeyFile: "a"}}}, "go together"},
		{Spec{Request: &Request{}, Protocol: TCP}, "only an HTTP"},
		{Spec{Auth: &Auth{}}, "scheme"},
		{Spec{Auth: &Auth{Scheme: "Bearer", Secret: "a", SecretFile: "b"}}, "a value and a file"},
		{Spec{Expect: &Expect{NotBodies: []string{"a"}}}, "whole body"},
		{Spec{Expect: &Expect{WholeBody: true, NotBodies: []string{"("}}}, "body pattern"},
		{Spec{Expect: &Expect{WholeBody: true, Encoding: "br"}}, "gzip or deflate"},
		{Spec{Expect: &Expect{Headers: []HeaderMatch{{Name: "A", Pattern: "("}}}}, `header "A"`},
		{Spec{Container: pod, Request: &Request{Method: "POST"}}, foreign},
		{Spec{Container: pod, Request: &Request{Redirects: AnyHost}}, foreign},
		{Spec{Container: pod, Auth: &Auth{Scheme: "Bearer", SecretFile: "a"}}, foreign},
	} {
		if c.spec.Host, c.spec.Port = "127.0.0.1", 1; c.spec.Protocol == "" {
			c.spec.Protocol = HTTP
		}
		spec := c.spec.WithDefaults()
		if err := spec.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}
