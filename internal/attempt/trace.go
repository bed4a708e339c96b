package attempt

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nolinger/nolinger/internal/report/printable"
)

const (
	maxTraceLine = 1024
	// maxTraceBody is how many lines of a body a trace shows.
	maxTraceBody = 10
)

type traceKey struct{}

// WithTrace asks that a check given the returned context write its exchange to w:
// "*" marks a note, ">" what was sent and "<" what came back. Nothing is written
// once the attempt or the context has ended.
func WithTrace(ctx context.Context, w io.Writer) context.Context {
	return context.WithValue(ctx, traceKey{}, w)
}

// TraceTo makes the check's attempts write to the trace of ctx, if it has one.
// They then run off the loop. Call it before Start.
func (k *Check) TraceTo(ctx context.Context) {
	if w, ok := ctx.Value(traceKey{}).(io.Writer); ok {
		k.newTrace = func() *trace { return &trace{w: w, wanted: ctx} }
		k.onLoop = false
	}
}

// A trace writes one attempt's exchange. A nil trace writes nothing.
type trace struct {
	wanted context.Context

	mu      sync.Mutex
	w       io.Writer // nil once the attempt has ended
	secrets secrets
}

func (t *trace) line(mark, text string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.w != nil && t.wanted.Err() == nil {
		// A trace that cannot be written must not change the verdict.
		_, _ = fmt.Fprintln(t.w, strings.TrimSpace(mark+" "+printable.Line(t.secrets.mask(text), maxTraceLine)))
	}
}

func (t *trace) hide(values secrets) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.secrets = values
	}
}

func (t *trace) end() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.w = nil
	}
}

func (t *trace) headers(mark string, header map[string][]string) {
	if t == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			t.line(mark, name+": "+value)
		}
	}
}

func (t *trace) body(body []byte) {
	if t == nil {
		return
	}
	shown := 0
	for line := range strings.Lines(string(body)) {
		if shown++; shown > maxTraceBody {
			t.line("*", "the rest of the body is not shown")
			return
		}
		t.line("<", strings.TrimRight(line, "\r\n"))
	}
}

func (t *trace) handshake(state tls.ConnectionState, took time.Duration) {
	if t == nil {
		return
	}
	alpn := "no ALPN"
	if state.NegotiatedProtocol != "" {
		alpn = "ALPN " + state.NegotiatedProtocol
	}
	t.line("*", fmt.Sprintf("%s, %s, %s, in %v", tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite), alpn, took.Round(time.Microsecond)))
}

// tracedTransport writes the headers of each hop, those of the request as they go on the wire.
type tracedTransport struct {
	next  http.RoundTripper
	trace *trace
}

func (t tracedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { t.trace.line(">", request.Method+" "+request.URL.RequestURI()) },
		WroteHeaderField: func(name string, values []string) {
			t.trace.headers(">", http.Header{name: values})
		},
		WroteHeaders: func() { t.trace.line(">", "") },
	})
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err == nil {
		t.trace.line("<", response.Proto+" "+response.Status)
		t.trace.headers("<", response.Header)
		t.trace.line("<", "")
	}
	return response, err
}
