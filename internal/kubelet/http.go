package kubelet

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/nolinger/nolinger/probe"
)

const (
	userAgent   = "kube-probe/1.37"
	maxBody     = 10240
	maxRequests = 10
)

func (p *Prober) get(ctx context.Context, address string, spec *probe.Spec) Verdict {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, targetURL(address, spec), nil)
	if err != nil {
		return Verdict{probe.Unknown, err.Error()}
	}
	request.Header = requestHeader(spec.Headers)
	request.Host = request.Header.Get("Host")
	client := http.Client{Transport: p.transport, CheckRedirect: stayOnHost}
	if spec.H2C {
		client.Transport = p.h2c
	}
	response, err := client.Do(request)
	if err != nil {
		return Verdict{probe.Failure, err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	switch status := response.StatusCode; {
	case err != nil:
		return Verdict{probe.Unknown, err.Error()}
	case status/100 == 2:
		return Verdict{probe.Success, string(body)}
	case status/100 == 3:
		return Verdict{probe.Warning, "Probe terminated redirects, Response body: " + string(body)}
	default:
		return Verdict{probe.Failure, fmt.Sprintf("HTTP probe failed with statuscode: %d", status)}
	}
}

func targetURL(address string, spec *probe.Spec) string {
	target, err := url.Parse(spec.Path)
	if err != nil {
		target = &url.URL{Path: spec.Path}
	}
	target.Scheme, target.Host = "http", address
	if spec.TLS != nil {
		target.Scheme = "https"
	}
	return target.String()
}

func requestHeader(custom []probe.Header) http.Header {
	header := http.Header{}
	for _, h := range custom {
		header.Add(h.Name, h.Value)
	}
	// An empty User-Agent stays: that is how net/http is told to send none.
	if header["User-Agent"] == nil {
		header.Set("User-Agent", userAgent)
	}
	if accept := header["Accept"]; accept == nil {
		header.Set("Accept", "*/*")
	} else if accept[0] == "" {
		header.Del("Accept")
	}
	return header
}

func stayOnHost(next *http.Request, sent []*http.Request) error {
	switch {
	case next.URL.Hostname() != sent[0].URL.Hostname():
		return http.ErrUseLastResponse
	case len(sent) >= maxRequests:
		return fmt.Errorf("stopped after %d redirects", maxRequests)
	}
	return nil
}
