package attempt

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/nolinger/nolinger/internal/report/printable"
	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

const bodyCut = "; only the first 10 KiB of the body were read"

// These spare the usual statuses an allocation.
var statusMessages, cutMessages = messagesEnding(""), messagesEnding(bodyCut)

func messagesEnding(end string) map[int]string {
	messages := make(map[int]string)
	for status := range 600 {
		if http.StatusText(status) != "" {
			messages[status] = "HTTP " + strconv.Itoa(status) + end
		}
	}
	return messages
}

// noteCut makes a pass say that the rest of its body was not seen.
func (a *Attempt) noteCut(status int) {
	if message, ok := cutMessages[status]; ok && a.Outcome == probe.Success {
		a.Message = message
	} else if a.Outcome.Passed() {
		a.Message += bodyCut
	}
}

func statusMessage(status int) string {
	if message, ok := statusMessages[status]; ok {
		return message
	}
	return "HTTP " + strconv.Itoa(status)
}

// judgeReply judges an exchange that ended on the loop.
func judgeReply(parsed reply, expect *probe.Expect, report socket.Report) Attempt {
	if parsed.endsAtClose && errors.Is(report.Err, io.EOF) {
		report.Err = nil
	}
	if parsed.status == 0 {
		return judgeFault(report)
	}
	attempt := judgeStatus(parsed.status, expect, report)
	if parsed.refusesPlaintext && attempt.Blame == probe.BlameTarget {
		attempt.Message += ": " + expectsTLS
	}
	if parsed.cut {
		attempt.noteCut(parsed.status)
	}
	return attempt
}

// judgeStatus judges a final status. The report's error is that of reading the body.
func judgeStatus(status int, expect *probe.Expect, report socket.Report) Attempt {
	message := statusMessage(status)
	switch {
	case report.Err != nil:
		return judgeBrokenBody(message, expect != nil && expect.FailOnBrokenBody, report)
	case expect != nil && len(expect.Statuses) > 0:
		if slices.ContainsFunc(expect.Statuses, func(r probe.StatusRange) bool { return r.Low <= status && status <= r.High }) {
			return passed(report, message)
		}
	case status/100 == 2:
		return passed(report, message)
	case status/100 == 3:
		return verdict(report, probe.Warning, probe.ReasonRedirect, probe.BlameNone, message+", a redirect that was not followed")
	}
	return failed(report, probe.ReasonHTTPStatus, message)
}

func judgeBrokenBody(status string, fail bool, report socket.Report) Attempt {
	fault := judgeFault(report)
	if fault.Blame == probe.BlameNode {
		return fault
	}
	if fault.TimedOut {
		fault.Message = "timed out"
	}
	// The kubelet throws such a round away, whatever the status.
	outcome := probe.Unknown
	if fail {
		outcome = probe.Failure
	}
	return verdict(report, outcome, probe.ReasonBrokenBody, probe.BlameTarget, status+", but its body broke off: "+fault.Message)
}

// runHTTP makes the attempt with net/http.
func (k *Check) runHTTP(ctx context.Context, dials *dials) Attempt {
	var patternErr error
	if expect := k.spec.Expect; k.pattern == nil && expect != nil && expect.Body != "" {
		k.pattern, patternErr = regexp.Compile(expect.Body)
	}
	headers, hidden, headersErr := readHeaders(k.spec.Headers)
	config, configErr := k.files.config(k.spec.TLS)
	if err := cmp.Or(patternErr, headersErr, configErr); err != nil {
		return judgeUnready(err)
	}
	dials.wire.trace.hide(hidden)
	request, err := newRequest(ctx, k.spec, headers)
	if err != nil {
		return verdict(dials.end(nil), probe.Unknown, probe.ReasonProtocol, probe.BlameTarget, "no request can be made: "+describe(err))
	}
	final, err := fetch(request, newTransport(dials, config, k.spec.H2C && k.spec.TLS == nil, nil), false)
	report := dials.end(err)
	dials.wire.trace.body(final.body)
	attempt := dials.wire.explain(k.judgeFetched(final, hidden, report), err, k.spec.H2C)
	if !attempt.Outcome.Passed() {
		attempt.Message = final.route(hidden) + attempt.Message
	}
	return attempt
}

func (k *Check) judgeFetched(final fetched, hidden secrets, report socket.Report) Attempt {
	if errors.Is(report.Err, errTooManyRedirects) {
		return failed(report, probe.ReasonRedirect, errTooManyRedirects.Error())
	} else if final.status == 0 {
		return judgeFault(report)
	}
	attempt := judgeStatus(final.status, k.spec.Expect, report)
	if attempt.Outcome.Passed() && k.pattern != nil && !k.pattern.Match(final.body) {
		attempt = failed(report, probe.ReasonHTTPStatus, statusMessage(final.status)+", but "+final.mismatch(printable.Line(k.pattern.String(), 100)))
		if k.spec.Container == nil && !final.encoded {
			attempt.Output = printable.Line(hidden.mask(string(final.body)), maxMessage)
		}
	}
	if final.otherHost != "" && attempt.Reason != probe.ReasonOK {
		attempt.Message += ": it leads to another host, " + printable.Line(hidden.mask(final.otherHost), 100)
	}
	if final.cut {
		attempt.noteCut(final.status)
	}
	return attempt
}

func (f *fetched) mismatch(pattern string) string {
	switch {
	case f.encoded:
		return "the body is compressed, and as such does not match " + pattern + "; ask for Accept-Encoding: identity"
	case f.cut:
		return "only the first 10 KiB of the body were searched, and they do not match " + pattern
	}
	return "the body does not match " + pattern
}
