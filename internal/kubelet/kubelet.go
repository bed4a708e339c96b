// Package kubelet probes the way the kubelet does, with net.Dialer and net/http
// alone. It is the baseline of benchmarks and the reference of differential
// tests, so it shares no code with the real checks, and is not to be tuned.
package kubelet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"syscall"

	"github.com/nolinger/nolinger/probe"
)

// A Verdict is what one attempt found.
type Verdict struct {
	// Outcome is Unknown where the kubelet has an error, and so discards the attempt.
	Outcome probe.Outcome
	// Output is the kubelet's text. It may hold a response body, unescaped.
	Output string
}

// A Prober makes plaintext TCP and HTTP probes. It is safe for concurrent use,
// and holds nothing to close.
type Prober struct {
	dialer    *net.Dialer
	transport *http.Transport
}

// New returns a prober.
func New() *Prober {
	dialer := &net.Dialer{Control: lingerOneSecond}
	return &Prober{dialer, &http.Transport{
		DialContext:        dialer.DialContext,
		DisableKeepAlives:  true,
		DisableCompression: true,
	}}
}

func lingerOneSecond(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		// The kubelet goes on without the option.
		_ = syscall.SetsockoptLinger(int(fd), syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1, Linger: 1})
	})
}

// Probe makes one attempt at a spec that has its defaults.
func (p *Prober) Probe(ctx context.Context, spec *probe.Spec) Verdict {
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
	defer cancel()
	address := net.JoinHostPort(spec.Host, strconv.Itoa(int(spec.Port)))
	switch {
	case spec.Protocol == probe.TCP:
		return p.connect(ctx, address)
	case spec.Protocol == probe.HTTP && spec.TLS == nil && !spec.H2C:
		return p.get(ctx, address, spec)
	}
	return Verdict{probe.Unknown, fmt.Sprintf("the reference prober cannot probe %s", spec.Target())}
}

func (p *Prober) connect(ctx context.Context, address string) Verdict {
	conn, err := p.dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return Verdict{probe.Failure, err.Error()}
	}
	conn.Close()
	return Verdict{Outcome: probe.Success}
}
