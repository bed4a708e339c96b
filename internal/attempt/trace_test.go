package attempt

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/probe"
)

// net/http would sort these headers, and change their case.
func TestATraceShowsWhatTheLoopExchanged(t *testing.T) {
	sources := make(chan string, 1)
	spec := specFor(probe.HTTP, serve(t, func(conn *net.TCPConn) {
		sources <- conn.RemoteAddr().String()
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nz: 1\r\ncontent-length: 6\r\n\r\n\x1b[2Jok")
	}), "/ready")
	var trace strings.Builder
	expect(t, newChecker(t).Run(WithTrace(t.Context(), &trace), spec), probe.Success, probe.ReasonOK, probe.BlameNone)
	expectText(t, trace.String(), "* connected to "+spec.Address()+" from "+<-sources, "> GET /ready HTTP/1.1\n",
		"> Connection: close\n>\n< HTTP/1.1 200 OK\n< z: 1\n< content-length: 6\n<\n< ", "ok\n")
	if strings.Contains(trace.String(), "\x1b") {
		t.Errorf("unsafe: %q", &trace)
	}
}
