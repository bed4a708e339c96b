package kubelet

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/probe"
)

func serve(t *testing.T) (*httptest.Server, probe.Spec) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind, rest, _ := strings.Cut(r.URL.Path[1:], "/")
		n, _ := strconv.Atoi(rest)
		switch {
		case kind == "status":
			w.WriteHeader(n)
		case kind == "hops" && n > 0:
			http.Redirect(w, r, fmt.Sprint("/hops/", n-1), http.StatusFound)
		case kind == "away":
			w.Header().Set("Location", "http://localhost:1/")
			w.WriteHeader(http.StatusFound)
		case kind == "cut":
			w.Header().Set("Content-Length", "20000")
			fmt.Fprint(w, strings.Repeat("x", n))
		case kind == "hang":
			<-r.Context().Done()
		default:
			fmt.Fprint(w, r.Host, " ", r.RequestURI, " ", r.Header)
		}
	}))
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return server, probe.Spec{Protocol: probe.HTTP, Host: "127.0.0.1", Port: port, Timeout: 30 * time.Second}
}

func TestHTTP(t *testing.T) {
	_, spec := serve(t)
	for _, c := range []struct {
		path    string
		headers []probe.Header
		want    probe.Outcome
		output  string
	}{
		{"ready?a=1#b", nil, probe.Success, " /ready?a=1 map[Accept:[*/*] Connection:[close] User-Agent:[kube-probe/1.37]]"},
		{"//a/b", nil, probe.Success, " /b "},
		{"/%zz?x", nil, probe.Success, " /%25zz%3Fx "},
		{"/", []probe.Header{{Name: "accept"}, {Name: "user-agent"}, {Name: "host", Value: "web"}}, probe.Success, "web / map[Connection:[close]]"},
		{"/", []probe.Header{{Name: "x", Value: "1"}, {Name: "X", Value: "2"}}, probe.Success, "X:[1 2]"},
		{"/", []probe.Header{{Name: "X", Value: "a\nb"}}, probe.Failure, "invalid header"},
		{"/status/304", nil, probe.Warning, "terminated redirects"},
		{"/status/400", nil, probe.Failure, "statuscode: 400"},
		{"/hops/9", nil, probe.Success, " /hops/0 "},
		{"/hops/10", nil, probe.Failure, "stopped after 10 redirects"},
		{"/away", nil, probe.Warning, "terminated redirects"},
		{"/cut/10239", nil, probe.Unknown, "unexpected EOF"},
		{"/cut/10240", nil, probe.Success, "xxx"},
	} {
		spec.Path, spec.Headers = c.path, c.headers
		if got := New().Probe(t.Context(), &spec); got.Outcome != c.want || !strings.Contains(got.Output, c.output) {
			t.Errorf("%s %v: got %.200v, want %s with %q", c.path, c.headers, got, c.want, c.output)
		}
	}
	spec.Path, spec.Timeout = "/hang", 20*time.Millisecond
	if got := New().Probe(t.Context(), &spec); got.Outcome != probe.Failure {
		t.Errorf("a silent server: got %v", got)
	}
}

func TestTCP(t *testing.T) {
	server, spec := serve(t)
	spec.Protocol = probe.TCP
	if got := New().Probe(t.Context(), &spec); got != (Verdict{Outcome: probe.Success}) {
		t.Errorf("an open port: got %v", got)
	}
	server.Close()
	if got := New().Probe(t.Context(), &spec); got.Outcome != probe.Failure || !strings.Contains(got.Output, "refused") {
		t.Errorf("a closed port: got %v", got)
	}
}

func TestSocketsLingerForOneSecond(t *testing.T) {
	_, spec := serve(t)
	conn, err := New().dialer.Dial("tcp", spec.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	file, err := conn.(*net.TCPConn).File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	linger, err := unix.GetsockoptLinger(int(file.Fd()), unix.SOL_SOCKET, unix.SO_LINGER)
	if err != nil || *linger != (unix.Linger{Onoff: 1, Linger: 1}) {
		t.Errorf("got %v, %v", linger, err)
	}
}
