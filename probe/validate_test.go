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
		{Spec{Protocol: SYN, TLS: &TLS{}}, "HTTP and gRPC"},
		{Spec{Protocol: TCP, TLS: &TLS{Cert: "a", KeyFile: "b"}, Steps: []Step{{Expect: "a", Send: "b", StartTLS: true}}}, ""},
		{Spec{Protocol: TCP, TLS: &TLS{}, Close: Silent}, "neither TLS nor steps"},
		{Spec{Protocol: TCP, TLS: &TLS{Verify: true, CA: "a", CAFile: "b"}}, "both as text"},
		{Spec{Protocol: TCP, TLS: &TLS{MinVersion: 2, MaxVersion: 1}}, "TLS version"},
		{Spec{Protocol: TCP, TLS: &TLS{}, Steps: []Step{{StartTLS: true}, {StartTLS: true}}}, "step 2: TLS has been"},
		{Spec{Protocol: TCP, Steps: []Step{{StartTLS: true}}}, "no TLS settings"},
		{Spec{Protocol: TCP, Steps: []Step{{Expect: "("}}}, "step 1: error parsing"},
		{Spec{Protocol: TCP, Steps: []Step{{Expect: "a", ExpectBytes: "a"}}}, "both a line"},
		{Spec{Protocol: TCP, Steps: make([]Step, maxSteps+1)}, "the limit"},
		{Spec{Protocol: TCP, Family: Family{Version: 5}}, "not 4 or 6"},
		{Spec{Protocol: TCP, Auth: &Auth{}}, "only an HTTP"},
		{Spec{Protocol: SYN, Steps: []Step{{Send: "a"}}}, "only a TCP"},
		{Spec{Protocol: GRPC, Headers: []Header{{Name: "a b"}}}, "not a name"},
		{Spec{Protocol: GRPC, Headers: []Header{{Name: "a", Value: "\n"}}}, "printable"},
		{Spec{Protocol: TCP, Container: pod, TLS: &TLS{}}, foreign},
		{Spec{Protocol: TCP, Container: pod, Steps: []Step{{Send: "a"}}}, foreign},
		{Spec{Protocol: TCP, Container: pod, Family: Family{Version: 4}}, foreign},
		{Spec{Protocol: TCP, Container: pod, Module: "a"}, foreign},
		{Spec{Protocol: GRPC, Container: pod, Headers: []Header{{Name: "a"}}}, foreign},
		{Spec{Protocol: HTTP, Container: pod, Request: &Request{}}, foreign},
		{Spec{Protocol: HTTP, Container: pod, Auth: &Auth{}}, foreign},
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
