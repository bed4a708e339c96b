package attempt

import (
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// patience is a timeout that a loaded machine does not reach.
const patience = 20 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) }

func newChecker(t testing.TB) *Checker {
	t.Helper()
	dialer, err := socket.NewDialer(socket.Options{})
	if err != nil {
		t.Fatal(err)
	}
	checker := New(dialer)
	t.Cleanup(func() {
		checker.Close()
		dialer.Close()
	})
	return checker
}

// serve handles each connection to a new loopback port on a goroutine, and closes it afterwards.
func serve(t testing.TB, handle func(*net.TCPConn)) netip.AddrPort {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			handlers.Go(func() {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(patience))
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		handlers.Wait()
	})
	return netip.MustParseAddrPort(listener.Addr().String())
}

func specFor(protocol probe.Protocol, target netip.AddrPort, path string) *probe.Spec {
	spec := probe.Spec{Protocol: protocol, Host: target.Addr().String(), Port: target.Port(), Path: path, Timeout: patience}.WithDefaults()
	return &spec
}

func expect(t *testing.T, got Attempt, outcome probe.Outcome, reason probe.Reason, blame probe.Blame) {
	t.Helper()
	if got.Outcome != outcome || got.Reason != reason || got.Blame != blame {
		t.Fatalf("got %s, %s, %s (%s); want %s, %s, %s", got.Outcome, got.Reason, got.Blame, got.Message, outcome, reason, blame)
	}
}
