package attempt

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"

	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// Run makes one attempt on the caller's goroutine, for a caller that has no schedule.
func (c *Checker) Run(ctx context.Context, spec *probe.Spec) Attempt {
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
	defer cancel()
	return c.Prepare(spec, nil, nil).runOffLoop(ctx, cancel, socket.Report{})
}

// Forward sends a request of the caller's making, by the deadline of its
// context, as a sidecar does: with a probe's connections and redirects, but
// accepting gzip, and reading the body to its end. It returns the final status
// and the start of the body; trouble with the body is no error.
func (c *Checker) Forward(request *http.Request, offerHTTP2 bool) (status int, body []byte, err error) {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	dials := &dials{ctx: ctx, cancel: cancel, dialer: c.dialer, mode: socket.Abort}
	transport := newTransport(dials, &tls.Config{InsecureSkipVerify: true}, false, func(t *http.Transport) {
		t.DisableCompression = false
		if t.Protocols.SetHTTP2(offerHTTP2); !offerHTTP2 {
			t.TLSHandshakeTimeout = 0
		}
	})
	final, err := fetch(request.WithContext(ctx), transport, true)
	if report := dials.end(err); final.status == 0 {
		return 0, nil, errors.New(judgeFault(report).Message) // unlike the error, it quotes no reply
	}
	return final.status, final.body, nil
}
