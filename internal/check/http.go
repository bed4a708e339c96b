package check

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/nolinger/nolinger/internal/printable"
	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// maxRequests bounds one attempt's chain of redirects.
const maxRequests = 10

var errTooManyRedirects = fmt.Errorf("stopped after %d redirects", maxRequests)

// statusMessages spares the usual statuses an allocation.
var statusMessages = func() map[int]string {
	messages := make(map[int]string)
	for status := range 600 {
		if http.StatusText(status) != "" {
			messages[status] = "HTTP " + strconv.Itoa(status)
		}
	}
	return messages
}()

func statusMessage(status int) string {
	if message, ok := statusMessages[status]; ok {
		return message
	}
	return "HTTP " + strconv.Itoa(status)
}

// judgeReply judges an exchange that ended on the loop.
func judgeReply(parsed reply, report socket.Report) Attempt {
	if parsed.endsAtClose && errors.Is(report.Err, io.EOF) {
		report.Err = nil
	}
	if parsed.status == 0 {
		return judgeFault(report)
	}
	return judgeStatus(parsed.status, report)
}

// judgeStatus judges a final status. The report's error is that of reading the body.
func judgeStatus(status int, report socket.Report) Attempt {
	message := statusMessage(status)
	if report.Err != nil {
		fault := judgeFault(report)
		if fault.Blame == probe.BlameNode {
			return fault
		}
		if fault.TimedOut {
			fault.Message = "timed out"
		}
		// The kubelet throws such a round away, whatever the status.
		return verdict(report, probe.Unknown, probe.ReasonBrokenBody, probe.BlameTarget, message+", but its body broke off: "+fault.Message)
	}
	switch status / 100 {
	case 2:
		return passed(report, message)
	case 3:
		return verdict(report, probe.Warning, probe.ReasonRedirect, probe.BlameNone, message+", a redirect that was not followed")
	}
	return failed(report, probe.ReasonHTTPStatus, message)
}

// runHTTP makes the attempt with net/http, set up as the kubelet sets it up.
func runHTTP(ctx context.Context, spec *probe.Spec, dials *dials) Attempt {
	request, err := newRequest(ctx, spec)
	if err != nil {
		return verdict(dials.end(nil), probe.Unknown, probe.ReasonProtocol, probe.BlameTarget, "no request can be made: "+describe(err))
	}
	var otherHost string
	client := http.Client{
		Transport: newTransport(dials),
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if host := next.URL.Hostname(); host != via[0].URL.Hostname() {
				otherHost = host
				return http.ErrUseLastResponse
			}
			if len(via) >= maxRequests {
				return errTooManyRedirects
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if errors.Is(err, errTooManyRedirects) {
		return failed(dials.end(err), probe.ReasonRedirect, errTooManyRedirects.Error())
	} else if err != nil {
		return judgeFault(dials.end(err))
	}
	attempt := judgeStatus(response.StatusCode, dials.end(readBody(ctx, response)))
	if otherHost != "" && attempt.Reason == probe.ReasonRedirect {
		attempt.Message += ": it leads to another host, " + printable.Line(otherHost, 100)
	}
	return attempt
}

func newTransport(dials *dials) *http.Transport {
	return &http.Transport{
		DialContext:        func(_ context.Context, _, address string) (net.Conn, error) { return dials.dial(address) },
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives:  true,
		DisableCompression: true,
	}
}

// readBody reads as much of the body as the kubelet does, and closes it.
func readBody(ctx context.Context, response *http.Response) error {
	defer response.Body.Close()
	upgraded := response.StatusCode == http.StatusSwitchingProtocols
	if upgraded {
		// net/http no longer holds an upgraded connection to the deadline.
		defer context.AfterFunc(ctx, func() { _ = response.Body.Close() })()
	}
	_, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxBody))
	if upgraded && ctx.Err() != nil {
		return nil
	}
	return err
}
