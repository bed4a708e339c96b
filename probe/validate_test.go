package probe

import (
	"strings"
	"testing"
)

func TestValidateExtensions(t *testing.T) {
	const foreign = "a container's probe cannot"
	pod, token := &Container{}, []Header{{Name: "A", File: "token"}}
	for i, c := range []struct {
		spec Spec
		want string
	}{
		{Spec{Protocol: HTTP, TLS: &TLS{Verify: true, CAFile: "a", CertFile: "b", KeyFile: "c"}, Headers: token}, ""},
		{Spec{Protocol: HTTP, Expect: &Expect{Statuses: []StatusRange{{100, 599}}, Body: "^ok$"}}, ""},
		{Spec{Protocol: GRPC, TLS: &TLS{}, Container: pod}, ""},
		{Spec{Protocol: TCP, TLS: &TLS{}}, "HTTP and gRPC"},
		{Spec{Protocol: HTTP, TLS: &TLS{}, H2C: true}, "both TLS and"},
		{Spec{Protocol: HTTP, TLS: &TLS{CAFile: "a"}}, "verification"},
		{Spec{Protocol: HTTP, TLS: &TLS{KeyFile: "a"}}, "go together"},
		{Spec{Protocol: HTTP, Headers: []Header{{Name: "A", Value: "b", File: "c"}}}, "a value and a file"},
		{Spec{Protocol: GRPC, Expect: &Expect{}}, "only an HTTP"},
		{Spec{Protocol: HTTP, Expect: &Expect{Statuses: []StatusRange{{300, 200}}}}, "300-200"},
		{Spec{Protocol: HTTP, Expect: &Expect{Statuses: []StatusRange{{200, 600}}}}, "200-600"},
		{Spec{Protocol: HTTP, Expect: &Expect{Body: "("}}, "body pattern"},
		{Spec{Protocol: HTTP, Container: pod, Headers: token}, foreign},
		{Spec{Protocol: HTTP, Container: pod, Expect: &Expect{}}, foreign},
		{Spec{Protocol: HTTP, Container: pod, TLS: &TLS{ServerName: "a"}}, foreign},
	} {
		c.spec.Host, c.spec.Port = "127.0.0.1", 1
		spec := c.spec.WithDefaults()
		if err := spec.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}
