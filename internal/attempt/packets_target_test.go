package attempt

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

// failingLog fails the test with whatever is written to it.
type failingLog struct{ t *testing.T }

func (l failingLog) Write(line []byte) (int, error) {
	l.t.Errorf("the server logged: %s", line)
	return len(line), nil
}

func TestPacketsLeaveNoErrorOrSocketAtTheTarget(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	nginx := pair.Target.Nginx(t, 80)
	server := http.Server{Handler: http.HandlerFunc(sayOK), ErrorLog: log.New(failingLog{t}, "", 0)}
	listener := pair.Target.Listen(t, ":81")
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	var cleanEnds atomic.Int32
	reader := serveIn(t, pair.Target, func(conn *net.TCPConn) {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("a server that reads got %v", err)
		} else if isFromEngine(conn) {
			cleanEnds.Add(1)
		}
	})
	for _, addr := range []netip.Addr{testlab.TargetIPv4(0), testlab.TargetIPv6(0)} {
		for protocol, ports := range map[probe.Protocol][]uint16{probe.SYN: {80, 81, reader}, probe.TCP: {80, 81, reader}, probe.HTTP: {80, 81}} {
			for _, port := range ports {
				run := rig.carry(t, engineSpec(probe.Packets, protocol, netip.AddrPortFrom(addr, port), patience))
				for range 20 {
					if got := run(); !got.Outcome.Passed() {
						t.Errorf("%s to port %d: %+v", protocol, port, got.Result)
					}
				}
			}
		}
	}
	rig.stop()
	awaitNoConnections(t, pair.Target)
	testlab.Eventually(t, "the engine's connections to be read", func() bool { return cleanEnds.Load() >= 30 })
	if nginx.Stderr() != "" {
		t.Errorf("nginx logged: %s", nginx.Stderr())
	}
}

func TestAServerThatGreetsIsNotResetByPackets(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	var greeted atomic.Int32
	port := serveIn(t, pair.Target, func(conn *net.TCPConn) {
		if isFromEngine(conn) {
			t.Error("the engine connected, which does not wait for a greeting")
		}
		if _, err := io.WriteString(conn, "220 ready\r\n"); err == nil {
			greeted.Add(1)
		}
		_, _ = io.Copy(io.Discard, conn)
	})
	run := rig.repeat(engineSpec(probe.Packets, probe.TCP, netip.AddrPortFrom(testlab.TargetIPv4(0), port), patience))
	runs, declined := int32(0), 0
	testlab.Eventually(t, "the engine to decline", func() bool {
		if runs++; strings.Contains(run().EngineNote, "speaks first") {
			declined++
		}
		testlab.Eventually(t, "every greeting to be written", func() bool { return greeted.Load() == runs })
		return declined == 5
	})
	awaitNoConnections(t, pair.Target)
}

func TestStoppingResetsWhatPacketsHadOpen(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	var hangs atomic.Bool
	var hanging atomic.Int32
	for _, start := range []string{"", "HTTP/1.1 200 OK\r\n", "HTTP/1.1 100 Continue\r\n\r\n"} { // the last is handed over
		port := serveRequestsIn(t, pair.Target, func(conn *net.TCPConn, _ *http.Request) {
			if !hangs.Load() || !isFromEngine(conn) {
				_, _ = io.WriteString(conn, plainOK)
				return
			}
			_ = conn.SetDeadline(time.Time{})
			_, _ = io.WriteString(conn, start)
			hanging.Add(1)
			_, _ = io.Copy(io.Discard, conn)
		})
		spec := engineSpec(probe.Packets, probe.HTTP, netip.AddrPortFrom(testlab.TargetIPv4(0), port), time.Hour)
		var k *Check
		k = rig.checker.Prepare(t.Context(), spec, rig.loop, func(got Attempt) {
			if got.Outcome.Passed() {
				k.Start()
			}
		})
		rig.loop.Post(k.Start)
	}
	hangs.Store(true)
	testlab.Eventually(t, "three requests to hang", func() bool { return hanging.Load() == 3 })
	rig.stop()
	awaitNoConnections(t, pair.Target)
}

func TestAPassOnPacketsDoesNotAllocate(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	pair.Target.Nginx(t, 80)
	for _, addr := range []netip.Addr{testlab.TargetIPv4(0), testlab.TargetIPv6(0)} {
		for _, protocol := range []probe.Protocol{probe.SYN, probe.TCP, probe.HTTP} {
			const runs = 500
			var k *Check
			left, last := 0, make(chan Attempt)
			spec := engineSpec(probe.Packets, protocol, netip.AddrPortFrom(addr, 80), patience)
			k = rig.checker.Prepare(t.Context(), spec, rig.loop, func(got Attempt) {
				if left--; left > 0 && got.Outcome.Passed() && got.Engine == probe.Packets {
					k.Start()
				} else {
					last <- got
				}
			})
			start := func() { left = runs; k.Start() }
			// Posting allocates once. A socket's check or a route's lookup may fall among the runs, but not each time.
			testlab.Eventually(t, "runs that the engine carries with no allocation", func() bool {
				allocations := testing.AllocsPerRun(1, func() { rig.loop.Post(start); <-last })
				t.Logf("%s to %v: %v allocations in %d runs", protocol, addr, allocations, runs-left)
				return left == 0 && allocations <= 3
			})
		}
	}
}
