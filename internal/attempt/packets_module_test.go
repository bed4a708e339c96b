package attempt

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

func TestAPlainModuleRunsOnPackets(t *testing.T) {
	t.Parallel()
	if !testlab.Isolate(t) {
		return
	}
	pair, rig := testlab.NewPair(t), newLoopRig(t)
	var reply atomic.Pointer[string]
	port := serveRequestsIn(t, pair.Target, func(conn *net.TCPConn, _ *http.Request) { _, _ = io.WriteString(conn, *reply.Load()) })
	target, long := netip.AddrPortFrom(testlab.TargetIPv4(0), port), sized("200 OK", strings.Repeat(" ", 4*maxBody))
	for later, want := range map[string]probe.Outcome{plainOK: probe.Success, long: probe.Success, long[:len(long)-1]: probe.Failure} {
		reply.Store(new(plainOK))
		spec, module := engineSpec(probe.Packets, probe.HTTP, target, patience), moduleFor("http", target, "/")
		spec.Module, spec.Request, spec.Expect = module.Module, module.Request, module.Expect
		run := rig.carry(t, spec)
		reply.Store(&later)
		if got := run(); got.Outcome != want || got.Status != http.StatusOK {
			t.Errorf("a reply of %d bytes: got %+v, want %s", len(later), got.Result, want)
		}
	}
}
