package daemon

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/internal/attempt"
	"github.com/nolinger/nolinger/probe"
)

func TestAConnectTimeoutIsJudgedOffTheLoop(t *testing.T) {
	s := simulate(t, every("dead", time.Minute))
	s.answer = func(string) (attempt.Attempt, time.Duration) { return fault(probe.ReasonConnectTimeout), time.Second }
	var finish func()
	s.shard.offLoop = func(work, then func()) { finish = func() { work(); then() } }
	s.runUntil(10 * time.Second)
	same(t, "while the node is asked", s.status("dead").Counts, "{0 0 0 0}")
	finish()
	same(t, "afterwards", s.status("dead").Last.Reason, "connect_timeout")
}

func TestAPassingProbeAllocatesNothing(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	outcomes := make(chan probe.Outcome, 1)
	d, err := New(Options{Accounting: conntrack.Off, Observe: func(run Run) {
		select {
		case outcomes <- run.Result.Outcome:
		default:
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	spec := probe.Spec{Name: "quiet", Protocol: probe.TCP, Host: "127.0.0.1", Port: port, Close: probe.Silent, Period: ms, Timeout: time.Minute}
	same(t, "Apply", d.Apply("test", []probe.Spec{spec}), "<nil>")
	stopped := make(chan error)
	go func() { stopped <- d.Run(t.Context()) }()
	t.Cleanup(func() { same(t, "Run", <-stopped, "<nil>") })
	same(t, "allocations", testing.AllocsPerRun(1000, func() {
		if !(<-outcomes).Passed() {
			t.Error("a run did not pass")
		}
	}), "0")
}
