package attempt

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/probe"
)

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

// serveReplies answers each request with what answer makes of its header, and keeps the headers.
func serveReplies(t *testing.T, answer func(head string) string) (netip.AddrPort, <-chan string) {
	heads := make(chan string, 16)
	return serve(t, func(conn *net.TCPConn) {
		var head string
		for lines := bufio.NewReader(conn); !strings.HasSuffix(head, "\r\n\r\n"); {
			line, err := lines.ReadString('\n')
			if head += line; err != nil {
				return
			}
		}
		heads <- head
		_, _ = io.WriteString(conn, answer(head))
	}), heads
}

func TestRequestIsTheKubelets(t *testing.T) {
	const usual = "Host: ADDRESS\nUser-Agent: kube-probe/1.37\nAccept: */*\nConnection: close"
	header := func(pairs ...string) (headers []probe.Header) {
		for ; len(pairs) > 0; pairs = pairs[2:] {
			headers = append(headers, probe.Header{Name: pairs[0], Value: pairs[1]})
		}
		return headers
	}
	for _, c := range []struct {
		path    string
		headers []probe.Header
		uri     string
		want    string
	}{
		{"", nil, "/", usual},
		{"ready", nil, "/ready", usual},
		{"//a/b", nil, "/b", usual},
		{"/x?deep=1#fragment", nil, "/x?deep=1", usual},
		{"/%zz?x", nil, "/%25zz%3Fx", usual},
		{"/$(NAME)", nil, "/$(NAME)", usual},
		{"/", header("user-agent", "", "ACCEPT", ""), "/", "Host: ADDRESS\nConnection: close"},
		{
			"/", header("x-a", "1", "host", "shop.example", "X-A", "2", "User-Agent", "one", "User-Agent", "two", "Accept", "text/plain"),
			"/", "Host: shop.example\nUser-Agent: one\nAccept: text/plain\nX-A: 1\nX-A: 2\nConnection: close",
		},
	} {
		target, heads := serveReplies(t, func(string) string { return okReply })
		spec := specFor(probe.HTTP, target, c.path)
		spec.Headers = c.headers
		expect(t, newChecker(t).Run(t.Context(), spec), probe.Success, probe.ReasonOK, probe.BlameNone)
		want := strings.NewReplacer("ADDRESS", target.String(), "\n", "\r\n").Replace("GET " + c.uri + " HTTP/1.1\n" + c.want + "\n\n")
		if got := <-heads; got != want {
			t.Errorf("path %q sent\n%s\nwant\n%s", c.path, got, want)
		}
	}
}

func TestIllegalHeaderValueFailsUnsent(t *testing.T) {
	target, heads := serveReplies(t, func(string) string { return okReply })
	spec := specFor(probe.HTTP, target, "/")
	spec.Headers = []probe.Header{{Name: "X-Token", Value: "secret\r\nInjected: 1"}}
	got := newChecker(t).Run(t.Context(), spec)
	expect(t, got, probe.Failure, probe.ReasonProtocol, probe.BlameTarget)
	if len(heads) > 0 || strings.Contains(got.Message, "secret") {
		t.Errorf("%d requests, message %q", len(heads), got.Message)
	}
}

func TestRedirectKeepsHeadersAndMayChangePort(t *testing.T) {
	second, heads := serveReplies(t, func(string) string { return "HTTP/1.1 503 Busy\r\n\r\n" })
	first, _ := serveReplies(t, func(string) string {
		return fmt.Sprintf("HTTP/1.1 308 Moved\r\nLocation: http://%s/next\r\nContent-Length: 0\r\n\r\n", second)
	})
	spec := specFor(probe.HTTP, first, "/first")
	spec.Headers = []probe.Header{{Name: "X-Trace", Value: "7"}, {Name: "Host", Value: "shop.example"}}
	expect(t, newChecker(t).Run(t.Context(), spec), probe.Failure, probe.ReasonHTTPStatus, probe.BlameTarget)
	request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(<-heads)))
	if err != nil || request.Host != second.String() || request.Header.Get("X-Trace") != "7" || !strings.HasSuffix(request.Referer(), "/first") {
		t.Errorf("second hop: %+v, %v", request, err)
	}
}

func TestMessagesHoldNothingOfTheReply(t *testing.T) {
	for _, reply := range []string{
		"secret banner\r\n",
		"HTTP/1.1 200 OK\r\nsecret line\r\n\r\n",
		"HTTP/1.1 200 OK\r\n secret: 1\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: secret\r\n\r\n",
		"HTTP/1.1 302 Found\r\nLocation: /secret%zz\r\n\r\n",
		"HTTP/1.1 500 secret\r\n\r\nsecret",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nsecret line\r\n\r\n",
	} {
		target, _ := serveReplies(t, func(string) string { return reply })
		got := newChecker(t).Run(t.Context(), specFor(probe.HTTP, target, "/"))
		if got.Outcome.Passed() || got.Message == "" || strings.Contains(got.Message, "secret") {
			t.Errorf("%q gave %s: %q", reply, got.Outcome, got.Message)
		}
	}
}

func TestFaultsHaveTheirReasons(t *testing.T) {
	hang := func(reply string) func(*net.TCPConn) {
		return func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, reply)
			_, _ = io.Copy(io.Discard, conn)
		}
	}
	for name, c := range map[string]struct {
		handle  func(*net.TCPConn)
		outcome probe.Outcome
		reason  probe.Reason
	}{
		"silence":      {hang(""), probe.Failure, probe.ReasonResponseTimeout},
		"stalled body": {hang("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok"), probe.Unknown, probe.ReasonBrokenBody},
		"open upgrade": {hang("HTTP/1.1 101 Go\r\nUpgrade: a\r\nConnection: Upgrade\r\n\r\n"), probe.Failure, probe.ReasonHTTPStatus},
		"huge header":  {hang("HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxReplyHeader)), probe.Failure, probe.ReasonProtocol},
		"reset":        {func(conn *net.TCPConn) { _ = conn.SetLinger(0) }, probe.Failure, probe.ReasonReset},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := specFor(probe.HTTP, serve(t, c.handle), "/")
			spec.Timeout = 2 * time.Second
			expect(t, newChecker(t).Run(t.Context(), spec), c.outcome, c.reason, probe.BlameTarget)
		})
	}
}

func TestResultHasItsPhaseTimes(t *testing.T) {
	const delay = 50 * time.Millisecond
	target, _ := serveReplies(t, func(string) string { time.Sleep(delay); return okReply })
	for _, host := range []string{"127.0.0.1", "localhost"} {
		spec := specFor(probe.HTTP, target, "/")
		spec.Host = host
		got := newChecker(t).Run(t.Context(), spec)
		if got.Outcome != probe.Success || got.Connect <= 0 || got.Response < delay || got.Duration < got.Connect+got.Response {
			t.Errorf("%s: %+v", host, got)
		}
	}
}
