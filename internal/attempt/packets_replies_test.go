package attempt

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

// replyOnce returns a function that has the target play a reply to one attempt that the engine
// in question carries, and counts that attempt's requests. To ask again gets a plain pass.
func replyOnce(t *testing.T, rig *loopRig, pair *testlab.Pair, engine probe.Engine, addr netip.Addr, play func(*net.TCPConn, int)) func() (Attempt, int32) {
	var isDue atomic.Bool
	var requests atomic.Int32
	port := serveRequestsIn(t, pair.Target, func(conn *net.TCPConn, request *http.Request) {
		requests.Add(1)
		hop, _ := strconv.Atoi(request.URL.Query().Get("hop"))
		if hop > 0 || isFromEngine(conn) == (engine == probe.Packets) && isDue.Swap(false) {
			play(conn, hop)
		} else {
			_, _ = io.WriteString(conn, plainOK)
		}
	})
	spec := engineSpec(engine, probe.HTTP, netip.AddrPortFrom(addr, port), 3*time.Second)
	run := rig.repeat(spec)
	if engine == probe.Packets {
		run = rig.carry(t, spec)
	}
	return func() (got Attempt, _ int32) {
		isDue.Store(true)
		for range 5 { // a run may be a socket's check
			requests.Store(0)
			if got = run(); !isDue.Load() {
				return got, requests.Load()
			}
		}
		t.Errorf("the %s engine did not carry the probe: %+v", engine, got.Result)
		return got, 0
	}
}

func TestOddRepliesGetTheSameVerdictOnPackets(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, c := range oddReplies(t) {
		onSockets := replyOnce(t, rig, pair, probe.Sockets, testlab.TargetIPv4(0), c.play)
		onPackets := replyOnce(t, rig, pair, probe.Packets, testlab.TargetIPv4(0), c.play)
		wanted := make(chan Attempt, 1)
		cases.Go(func() {
			want, _ := onSockets()
			wanted <- want
		})
		cases.Go(func() {
			got, requests := onPackets()
			if want := <-wanted; got.Outcome != c.Result || requests != c.Requests || got.Reason != want.Reason || got.Blame != want.Blame {
				t.Errorf("%s: %+v after %d requests; want %+v after %d", c.Name, got.Result, requests, want.Result, c.Requests)
			}
		})
	}
}

func TestRepliesInSeveralSegmentsTakeOneRequestOnPackets(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	const chunked = "Transfer-Encoding: chunked\r\n\r\n"
	body := func(size int) string { return strings.Repeat("x", size) }
	sized := func(size int) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n", size) }
	chunk := func(size int) string { return fmt.Sprintf("%x\r\n%s\r\n", size, body(size)) }
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, c := range map[string]struct {
		writes []string
		pause  time.Duration
	}{
		"small writes":     {writes: []string{sized(2), "o", "k"}},
		"slow":             {writes: []string{sized(2), "ok"}, pause: 250 * time.Millisecond},
		"chunked":          {writes: []string{chunked, chunk(5), chunk(3000), chunk(0)}, pause: time.Millisecond},
		"ended by close":   {writes: []string{"\r\n", body(4000), body(1)}},
		"10 KiB":           {writes: []string{sized(maxBody), body(maxBody)}},
		"1 MiB":            {writes: []string{sized(1<<20) + body(1<<20)}},
		"1 MiB chunked":    {writes: []string{chunked, chunk(1 << 20), chunk(0)}},
		"a whole window":   {writes: []string{"Cookie: " + body(6000) + "\r\n" + sized(maxBody) + body(maxBody)}},
		"past the window":  {writes: []string{"Cookie: " + body(9000) + "\r\n" + sized(maxBody) + body(maxBody)}},
		"200 KiB a header": {writes: []string{"Cookie: " + body(200<<10) + "\r\n" + sized(0)}},
	} {
		for status, addr := range map[int]netip.Addr{200: testlab.TargetIPv4(0), 201: testlab.TargetIPv6(0), 500: testlab.TargetIPv4(1)} {
			run := replyOnce(t, rig, pair, probe.Packets, addr, func(conn *net.TCPConn, _ int) {
				_ = conn.SetNoDelay(status == 201) // the others wait for each ACK
				for _, text := range append([]string{fmt.Sprintf("HTTP/1.1 %d \r\n", status)}, c.writes...) {
					time.Sleep(c.pause)
					_, _ = io.WriteString(conn, text)
				}
			})
			cases.Go(func() {
				if got, requests := run(); got.Outcome.Passed() != (status != 500) || !strings.HasPrefix(got.Message, statusMessage(status)) || requests != 1 {
					t.Errorf("%s, status %d: %+v after %d requests", name, status, got.Result, requests)
				}
			})
		}
	}
}

func TestPacketsHideNoIntermittentFault(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	say := func(text string) func(*net.TCPConn) {
		return func(conn *net.TCPConn) { _, _ = io.WriteString(conn, text) }
	}
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, fault := range map[string]func(*net.TCPConn){
		"503":      say("HTTP/1.1 503 \r\nContent-Length: 0\r\n\r\n"),
		"garbage":  say("panic: out of memory\n"),
		"redirect": say("HTTP/1.1 302 \r\nLocation: /%zz\r\n\r\n"),
		"close":    say(""),
		"reset":    func(conn *net.TCPConn) { _ = conn.SetLinger(0) },
		"hang":     func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) },
	} {
		var faultsOnPackets atomic.Int32
		t.Cleanup(func() {
			if faultsOnPackets.Load() == 0 {
				t.Errorf("%s: the engine met no fault", name)
			}
		})
		timeout := patience
		if name == "hang" {
			timeout = time.Second
		}
		for _, nth := range []int32{2, 3, 7} {
			var isFaulty atomic.Bool
			var requests atomic.Int32
			port := serveRequestsIn(t, pair.Target, func(conn *net.TCPConn, _ *http.Request) {
				if !isFaulty.Load() || requests.Add(1)%nth != 0 {
					say(plainOK)(conn)
					return
				}
				if isFromEngine(conn) {
					faultsOnPackets.Add(1)
				}
				fault(conn)
			})
			run := rig.carry(t, engineSpec(probe.Packets, probe.HTTP, netip.AddrPortFrom(testlab.TargetIPv4(0), port), timeout))
			cases.Go(func() {
				isFaulty.Store(true)
				for last, trials := probe.Packets, 0; requests.Load() < 3*nth; {
					next := requests.Load() + 1
					got := run()
					if last == probe.Sockets && trials == 0 && next%nth == 0 && requests.Load() == next+1 {
						trials++ // on its first run after a rest, the engine is not believed
					} else if got.Outcome.Passed() != (next%nth != 0) || requests.Load() != next {
						t.Errorf("%s once in %d: request %d gave %+v, and the count is %d", name, nth, next, got.Result, requests.Load())
						return
					}
					last = got.Engine
				}
			})
		}
	}
}

func TestAGapInAHandedOverReplyLeavesPacketsForASocket(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	target, addr := forwarded(t, func(frame []byte, send func([]byte)) { send(frame) }, func(frame []byte, send func([]byte)) {
		if !strings.Contains(string(frame), "Lost: ") {
			send(frame)
		}
	})
	run := replyOnce(t, newLoopRig(t), &testlab.Pair{Target: target}, probe.Packets, addr, func(conn *net.TCPConn, _ int) {
		for _, text := range []string{"HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 200 OK\r\nLost: 1\r\n", "Content-Length: 0\r\n\r\n"} {
			_, _ = io.WriteString(conn, text)
			time.Sleep(20 * time.Millisecond) // so that each is a segment
		}
	})
	if got, requests := run(); got.Outcome != probe.Success || requests != 2 {
		t.Errorf("%+v after %d requests", got.Result, requests)
	}
}
