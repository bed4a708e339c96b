package socket

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestAServerThatGreetsFirstReadsACleanEnd(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab, r := testlab.NewPair(t), newRig(t, Options{})
	listener := lab.Target.Listen(t, ":80")
	for i := 0; i < 5; i++ {
		began := time.Now()
		r.mustPass(t, Plan{Destination: target4})
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		_, writeErr := conn.Write([]byte("hello\r\n"))
		late := time.Since(began) > greetingWait/2
		_, readErr := conn.Read(make([]byte, 1))
		if conn.Close(); late { // this test was held up, and the target now counts as silent
			r, i = newRig(t, Options{}), i-1
		} else if writeErr != nil || !errors.Is(readErr, io.EOF) {
			t.Fatalf("connection %d: the greeting gave %v, and the read %v", i, writeErr, readErr)
		}
	}
}

func TestPortsThatAreLeftKeepNoSocketOrEntry(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab, forgotten := testlab.NewPair(t), make(chan netip.AddrPort, 1000)
	sources := echo(lab.Target.Listen(t, ":80"))
	r := newRig(t, Options{Forget: func(source, _ netip.AddrPort) (bool, error) { forgotten <- source; return true, nil }})
	r.SetCaution(Caution{})
	var last netip.AddrPort
	testlab.Eventually(t, "a port to be left", func() bool {
		r.mustPass(t, Plan{Destination: target4})
		last = <-sources
		time.Sleep(2 * greetingWait)
		return len(forgotten) > 0
	})
	if old := <-forgotten; old == last || old.Addr() != last.Addr() || old.Port() > 61001 {
		t.Errorf("forgot %v, and probes come from %v", old, last)
	}
}

func TestAHangingPathDoesNotMoveItsNeighbour(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	listener, target := listen(t, "127.0.0.1:80")
	sources, r := echo(listener), newRig(t, Options{})
	for range 20 {
		r.mustPass(t, Plan{Destination: target, Request: []byte("well\n")})
		if report := r.run(Plan{Destination: target, Request: []byte("no newline")}, 20*time.Millisecond); !errors.Is(report.Err, os.ErrDeadlineExceeded) {
			t.Fatalf("%+v", report)
		}
	}
	for len(sources) > 0 {
		if source := <-sources; source.Port() > 61003 { // a slow turn may add a hedge or two
			t.Fatalf("a probe came from %v", source)
		}
	}
}

func TestASecondSYNFromTheKernelsPortIsReported(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab, r := testlab.NewPair(t), newRig(t, Options{KernelPorts: true})
	lab.Target.Listen(t, ":80")
	lab.Target.Nft(t, "table inet f { chain in { type filter hook input priority 0; tcp dport 80 tcp flags == syn numgen inc mod 9 0 drop; }; }")
	for _, want := range []bool{true, false} {
		if report := r.mustPass(t, Plan{Destination: target4}); report.Retried != want {
			t.Errorf("%+v", report)
		}
	}
}
