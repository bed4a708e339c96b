package attempt

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nolinger/nolinger/internal/report/printable"
)

const (
	// maxRequests bounds one attempt's chain of redirects.
	maxRequests = 10
	// maxHandshake caps a TLS handshake, however long the probe's timeout.
	maxHandshake = 10 * time.Second
	// maxReplyHeader is far under net/http's 10 MB, with which one pod could use up the daemon's memory.
	maxReplyHeader = 256 << 10
)

var errTooManyRedirects = fmt.Errorf("stopped after %d redirects", maxRequests)

// fetched is the final reply to a request.
type fetched struct {
	// status is zero if none came.
	status int
	// body is at most maxBody long.
	body []byte
	// otherHost is where a redirect led that was not followed.
	otherHost string
	// redirected is where the last redirect led that was followed, if any.
	redirected *url.URL
	// cut tells that the body may go on, and encoded that it has a Content-Encoding.
	cut, encoded bool
}

// route opens the message of a failure that came after a redirect. It leaves
// out the user and the query, and ends the path where a token may begin.
func (f *fetched) route(hidden secrets) string {
	if f.redirected == nil {
		return ""
	}
	path := hidden.mask(f.redirected.EscapedPath())
	if end := strings.IndexAny(path, ";%=@"); end >= 0 {
		path = path[:end] + "..."
	}
	return "redirected to " + printable.Line(f.redirected.Scheme+"://"+f.redirected.Host+path, 100) + ": "
}

// fetch sends a request and follows redirects as the kubelet does, and judges
// nothing. An error that comes with a status is that of reading the body.
// With drain, it reads on past what it keeps.
func fetch(request *http.Request, transport http.RoundTripper, drain bool) (fetched, error) {
	var final fetched
	client := http.Client{
		Transport: transport,
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if host := next.URL.Hostname(); host != via[0].URL.Hostname() {
				final.otherHost = host
				return http.ErrUseLastResponse
			}
			if len(via) >= maxRequests {
				return errTooManyRedirects
			}
			final.redirected = next.URL
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return final, err
	}
	final.status = response.StatusCode
	final.body, err = readBody(request.Context(), response, drain)
	final.cut = len(final.body) == maxBody && response.ContentLength != maxBody
	encoding := response.Header.Get("Content-Encoding")
	final.encoded = encoding != "" && !strings.EqualFold(encoding, "identity")
	return final, err
}

// newTransport is set up as the kubelet's is, and serves one attempt.
func newTransport(dials *dials, config *tls.Config, h2c bool, adjust func(*http.Transport)) http.RoundTripper {
	var protocols http.Protocols
	protocols.SetHTTP1(!h2c)
	protocols.SetUnencryptedHTTP2(h2c)
	protocols.SetHTTP2(h2c || os.Getenv("DISABLE_HTTP2") == "")
	dials.wire.watchTLS(config)
	transport := watchedTransport{&http.Transport{
		DialContext:            func(_ context.Context, _, address string) (net.Conn, error) { return dials.dial(address) },
		Protocols:              &protocols,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    maxHandshake,
		MaxResponseHeaderBytes: maxReplyHeader,
		DisableKeepAlives:      true,
		DisableCompression:     true,
	}, &dials.wire}
	if adjust != nil {
		adjust(transport.next)
	}
	if dials.wire.trace != nil {
		return tracedTransport{transport, dials.wire.trace}
	}
	return transport
}

// watchedTransport tells a wire of each handshake.
type watchedTransport struct {
	next *http.Transport
	wire *wire
}

func (t watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	hooks := &httptrace.ClientTrace{TLSHandshakeStart: t.wire.beginHandshake, TLSHandshakeDone: t.wire.endHandshake}
	return t.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), hooks)))
}

// readBody reads as much of the body as the kubelet does, and closes it.
func readBody(ctx context.Context, response *http.Response, drain bool) ([]byte, error) {
	defer response.Body.Close()
	upgraded := response.StatusCode == http.StatusSwitchingProtocols
	if upgraded {
		// net/http no longer holds an upgraded connection to the deadline.
		defer context.AfterFunc(ctx, func() { _ = response.Body.Close() })()
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err == nil && drain {
		_, err = io.Copy(io.Discard, response.Body)
	}
	if upgraded && ctx.Err() != nil {
		return body, nil
	}
	return body, err
}
