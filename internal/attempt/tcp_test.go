package attempt

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

func TestTCPProbeIsACleanEmptyStream(t *testing.T) {
	streams := make(chan error, 1)
	spec := specFor(probe.TCP, serve(t, func(conn *net.TCPConn) {
		_, err := conn.Read(make([]byte, 1))
		streams <- err
	}), "")
	checker := newChecker(t)
	for _, spec.Host = range []string{"127.0.0.1", "localhost", "::ffff:127.0.0.1"} {
		for _, spec.Close = range []probe.CloseMode{probe.Abort, probe.Graceful} {
			expect(t, checker.Run(t.Context(), spec), probe.Success, probe.ReasonOK, probe.BlameNone)
			if err := <-streams; !errors.Is(err, io.EOF) {
				t.Errorf("%s, %s: the server read %v", spec.Host, spec.Close, err)
			}
		}
	}
}

func TestConnectFaults(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	checker := newChecker(t)
	for _, protocol := range []probe.Protocol{probe.TCP, probe.SYN, probe.HTTP} {
		for host, reason := range map[string]probe.Reason{
			"127.0.0.1":    probe.ReasonRefused,
			"localhost":    probe.ReasonRefused,
			"198.18.0.9":   probe.ReasonUnreachable,
			"none.invalid": probe.ReasonDNS,
		} {
			spec := specFor(protocol, netip.MustParseAddrPort("127.0.0.1:9"), "/")
			spec.Host = host
			expect(t, checker.Run(t.Context(), spec), probe.Failure, reason, probe.BlameTarget)
		}
	}
}

func TestNoDescriptorIsTheNodesFault(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	checker, target := newChecker(t), serve(t, func(*net.TCPConn) {})
	loop, err := checker.dialer.NewLoop()
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = loop.Run(t.Context(), nil) }()
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) }()
	attempts := make(chan Attempt, 1)
	for _, protocol := range []probe.Protocol{probe.TCP, probe.HTTP} {
		for _, host := range []string{"127.0.0.1", "localhost"} {
			spec := specFor(protocol, target, "/")
			spec.Host = host
			loop.Post(checker.Prepare(t.Context(), spec, loop, func(a Attempt) { attempts <- a }).Start)
			expect(t, <-attempts, probe.Unknown, probe.ReasonFDLimit, probe.BlameNode)
		}
	}
}
