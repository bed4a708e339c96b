package acceptance

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/nolinger/nolinger/internal/testlab"
	spec "github.com/nolinger/nolinger/probe"
)

const syn = " tcp flags & (syn | ack) == syn"

// expectSteered makes a connection that must succeed from a port of the block.
func expectSteered(t testing.TB, c connection) connected {
	t.Helper()
	got := c.make()
	if got.err != nil || !got.steered() {
		t.Fatalf("to %v: port %d, error %v; want a port of the block", c.to, got.port, got.err)
	}
	return got
}

// awaitSteering connects until a port is lent. No connect may fail meanwhile.
func awaitSteering(t testing.TB, c connection) {
	t.Helper()
	testlab.Eventually(t, "a steered connect", func() bool {
		got := c.make()
		must(t, got.err)
		return got.steered()
	})
}

func TestShieldPassesEveryProtocolWithNoPortLeft(t *testing.T) {
	t.Parallel()
	const rounds = 10
	kinds := map[uint16]spec.Spec{
		80:   {Protocol: spec.HTTP},
		443:  {Protocol: spec.HTTP, TLS: &spec.TLS{}},
		81:   {Protocol: spec.TCP},
		9090: {Protocol: spec.GRPC},
	}
	var destinations []netip.AddrPort
	for port := range kinds {
		destinations = append(destinations, at4(0, port), at6(0, port))
	}
	lab := newShieldLab(t, destinations...)
	if lab == nil {
		return
	}
	lab.Target.NginxProtocols(t, testlab.NginxPorts{HTTP: 80, HTTPS: 443, H2C: 81, HTTPS1: 82})
	server, listener := grpc.NewServer(), lab.Target.Listen(t, ":9090")
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	lent, all := lab.Target.Count(t, "input", fromBlock+syn), lab.Target.Count(t, "input", syn)
	// Go makes an IPv4 socket for such an address, but other probers do not.
	mapped := connection{to: netip.AddrPortFrom(netip.AddrFrom16(testlab.TargetIPv4(0).As16()), 80), exchange: wholeReply}

	d := lab.shield(t, "on")
	lab.holdEveryPort(t)
	for range rounds {
		for _, to := range destinations {
			if passed, output := asKubelet(t, kinds[to.Port()], to); !passed {
				t.Fatalf("%v failed: %s", to, output)
			}
		}
		expectSteered(t, mapped)
	}
	probes := rounds * (len(destinations) + 1)
	if lent, all := lent.Packets(t), all.Packets(t); lent < probes || lent != all {
		t.Errorf("%d probes sent %d SYNs, %d of them from the block", probes, all, lent)
	}
	d.awaitShield(t, "count each probe", func(s shieldStatus) bool {
		return s.Totals.Connects == probes && s.Totals.Steered == probes && s.Totals.FailedConnects == 0
	})

	d.stop(t)
	for _, to := range destinations {
		kind := kinds[to.Port()]
		kind.Timeout = 200 * time.Millisecond // gRPC dials until its time is up.
		if passed, _ := asKubelet(t, kind, to); passed {
			t.Errorf("%v passed without the shield", to)
		}
	}
	if err := mapped.make().err; !errors.Is(err, unix.EADDRNOTAVAIL) {
		t.Errorf("without the shield: %v, want no port", err)
	}
}

func TestShieldTouchesNothingElse(t *testing.T) {
	t.Parallel()
	to, local := at4(0, 80), netip.MustParseAddrPort("127.0.0.1:80")
	lab := newShieldLab(t, to, at6(0, 80), local)
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	lab.Target.Nginx(t, 81)
	lab.Prober.Nginx(t, 80)
	d := lab.shield(t, "on")
	lent := lab.Target.Count(t, "input", fromBlock+syn)

	untouched := func(t *testing.T, got connected) {
		t.Helper()
		if got.err != nil || got.steered() {
			t.Errorf("port %d, error %v; want a port of the kernel's", got.port, got.err)
		}
	}
	for name, c := range map[string]connection{
		"no linger":             {to: to, unmarked: true},
		"no linger, IPv6":       {to: at6(0, 80), unmarked: true},
		"linger of 0 s":         {to: to, prepare: func(fd int) error { return setLinger(fd, 0) }},
		"linger of 2 s":         {to: to, prepare: func(fd int) error { return setLinger(fd, 2) }},
		"another address":       {to: at4(1, 80)},
		"another address, IPv6": {to: at6(1, 80)},
		"another port":          {to: at4(0, 81)},
	} {
		t.Run(name, func(t *testing.T) { untouched(t, c.make()) })
	}
	for name, cgroup := range map[string]*testlab.Cgroup{"another cgroup": lab.elsewhere, "a child cgroup": lab.cgroup.Child(t)} {
		t.Run(name, func(t *testing.T) {
			cgroup.Join(t)
			untouched(t, connection{to: to}.make())
		})
	}
	t.Run("another network namespace", func(t *testing.T) {
		var got connected
		must(t, lab.Target.Do(func() error { got = connection{to: local}.make(); return nil }))
		untouched(t, got)
	})
	// Nor were they recorded: this connect is the first.
	expectSteered(t, connection{to: local})
	if s := d.awaitShield(t, "record a connect", func(s shieldStatus) bool { return s.of(local).Steered == 1 }); s.Totals.Connects != 1 {
		t.Errorf("%d connects recorded, want 1", s.Totals.Connects)
	}

	t.Run("a bound socket", func(t *testing.T) {
		got := connection{to: to, prepare: func(fd int) error { return unix.Bind(fd, &unix.SockaddrInet4{Port: 12345}) }}.make()
		if got.err != nil || got.port != 12345 {
			t.Errorf("port %d, error %v; want the port that was bound", got.port, got.err)
		}
	})
	if n := lent.Packets(t); n != 0 {
		t.Errorf("%d SYNs came from the block", n)
	}
	expectSteered(t, connection{to: to})
	expectSteered(t, connection{to: at6(0, 80)})
}

func TestShieldObserves(t *testing.T) {
	t.Parallel()
	const brief = 300 * time.Millisecond
	cases := []struct {
		connection
		want recordedAttempt
	}{
		{connection{to: at4(0, 80)}, recordedAttempt{Outcome: "connected"}},
		{connection{to: at4(1, 80), exchange: wholeReply}, recordedAttempt{Outcome: "connected", Requested: true, Replied: true}},
		{connection{to: at6(1, 80), exchange: wholeReply}, recordedAttempt{Outcome: "connected", Requested: true, Replied: true}},
		{connection{to: at4(0, 81), exchange: wholeReply, timeout: brief}, recordedAttempt{Outcome: "connected", Requested: true}},
		{connection{to: at4(0, 82)}, recordedAttempt{Outcome: "refused"}},
		{connection{to: at4(0, 83), timeout: brief}, recordedAttempt{Outcome: "unanswered"}},
		{connection{to: at4(0, 84), exchange: wholeReply}, recordedAttempt{Outcome: "connected", Requested: true}},
		{connection{to: at4(2, 80)}, recordedAttempt{Outcome: "no_port"}},
	}
	var destinations []netip.AddrPort
	for _, c := range cases {
		destinations = append(destinations, c.to)
	}
	lab := newShieldLab(t, destinations...)
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	lab.Target.Listen(t, ":81") // Never accepts.
	lab.Target.Nft(t, "table inet lab { chain input { type filter hook input priority 0; tcp dport 83 drop; }; }")
	lab.serveTarget(t, "84", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	lent := lab.Target.Count(t, "input", fromBlock)
	d := lab.shield(t, "observe")
	for _, c := range cases {
		if c.want.Outcome == "no_port" {
			lab.holdEveryPort(t)
		}
		seen := c.make()
		got := d.awaitShield(t, "record "+c.to.String(), func(s shieldStatus) bool { return s.of(c.to).LastAttempt.Outcome != "" }).of(c.to)
		want := shieldCounts{Connects: 1}
		if c.want.Outcome != "connected" {
			want.FailedConnects = 1
		}
		if got.LastAttempt != c.want || got.shieldCounts != want || got.Shielded {
			t.Errorf("recorded %+v, want %+v and %+v; the prober saw %+v", got, want, c.want, seen)
		}
	}
	if n := lent.Packets(t); n != 0 {
		t.Errorf("%d packets came from the block", n)
	}
	if entries := lab.Prober.Conntrack(t); strings.Contains(strings.Join(entries, "\n"), "sport=63") {
		t.Errorf("entries were reserved: %q", entries)
	}
}

func TestShieldLendsFromTheBlockItIsGiven(t *testing.T) {
	t.Parallel()
	lab := newShieldLab(t, at4(0, 80))
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	lab.shield(t, "on", "--shield-ports", "64000-64255")
	if got := (connection{to: at4(0, 80)}).make(); got.err != nil || got.port < 64000 || got.port > 64255 {
		t.Errorf("port %d, error %v", got.port, got.err)
	}
}

func TestShieldAvoidsAListenerInItsBlock(t *testing.T) {
	t.Parallel()
	c := connection{to: at4(0, 80), exchange: wholeReply}
	lab := newShieldLab(t, c.to)
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	// Half of the block: some ports before the shield starts, and some after.
	listen := func(first int) {
		for port := first; port <= blockHigh; port += 4 {
			lab.Prober.Listen(t, fmt.Sprint(":", port))
		}
	}
	listen(blockLow)
	lab.shield(t, "on")
	listen(blockLow + 1)
	steered := 0
	for range 100 {
		got := c.make()
		if got.err != nil || got.steered() && (got.port-blockLow)%4 < 2 {
			t.Fatalf("port %d, error %v; want a port with no listener", got.port, got.err)
		}
		if got.steered() {
			steered++
		}
	}
	if steered < 50 {
		t.Errorf("only %d of 100 connects were steered", steered)
	}
	for port := blockLow; port <= blockHigh; port += 4 {
		hold(t, lab.Target, fmt.Sprint(testlab.ProberIPv4, ":", port+1), 1)
	}
}

func TestShieldCostsNoProbeWhenItsDaemonGoes(t *testing.T) {
	t.Parallel()
	destinations := []netip.AddrPort{at4(0, 80), at6(0, 80)}
	for _, timestamps := range []string{"1", "0"} {
		t.Run("timestamps="+timestamps, func(t *testing.T) {
			t.Parallel()
			lab := newShieldLab(t, destinations...)
			if lab == nil {
				return
			}
			lab.Target.Sysctl(t, "net.ipv4.tcp_timestamps", timestamps)
			lab.Target.Nginx(t, 80)
			d := lab.shield(t, "on")
			rounds := func(when string, n int) (steered int) {
				t.Helper()
				for i := range n {
					for _, to := range destinations {
						got := connection{to: to, exchange: exchange(i % 2)}.make()
						if got.err != nil || got.late {
							t.Fatalf("%s, connect %d to %v: %+v", when, i, to, got)
						}
						if got.steered() {
							steered++
						}
					}
				}
				return steered
			}
			expectLending := func(when string) {
				t.Helper()
				if rounds(when, 10) == 0 {
					t.Errorf("%s, nothing was steered", when)
				}
			}
			expectLending("at first")
			for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
				d.Signal(t, signal)
				rounds("as the daemon is "+signal.String(), 10)
				d.Wait(t)
				testlab.Eventually(t, "the programs to go", func() bool { return rounds("with no daemon", 1) == 0 })
				d = lab.shield(t, "on")
				expectLending("after a restart")
			}
			d.Signal(t, syscall.SIGSTOP)
			rounds("with the daemon stopped", 2*(blockHigh-blockLow))
			d.Signal(t, syscall.SIGCONT)
			awaitSteering(t, connection{to: destinations[0]})
			rounds("once the daemon goes on", 100)
		})
	}
}

func TestShieldKeepsTheFootprintSmall(t *testing.T) {
	t.Parallel()
	const rounds, limit = 20, 5
	kinds := map[netip.AddrPort]spec.Protocol{at4(0, 80): spec.HTTP, at4(1, 80): spec.TCP, at6(0, 80): spec.HTTP, at6(1, 80): spec.TCP}
	control := at4(2, 80)
	lab := newShieldLab(t, at4(0, 80), at4(1, 80), at6(0, 80), at6(1, 80))
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	d := lab.shield(t, "on")
	shielded := len(kinds)
	kinds[control] = spec.TCP
	for round := 1; round <= rounds; round++ {
		for to, protocol := range kinds {
			if passed, output := asKubelet(t, spec.Spec{Protocol: protocol}, to); !passed {
				t.Fatalf("%v failed: %s", to, output)
			}
		}
		d.awaitShield(t, "see the round", func(s shieldStatus) bool { return s.Totals.Steered == round*shielded })
		time.Sleep(portRest)
	}
	for to := range kinds {
		address := to.Addr().String()
		entries := len(lab.Prober.Conntrack(t, "--orig-dst", address))
		waiting := lab.Prober.TimeWait(t, "dst", to.String()) + lab.Target.TimeWait(t, "src", to.String())
		t.Logf("%v: %d entries, %d sockets in TIME_WAIT", to, entries, waiting)
		if small := entries < limit && waiting < limit; small == (to == control) || entries == 0 {
			t.Errorf("%v: want under %d of each if shielded, and only then", to, limit)
		}
	}
}

func TestShieldNeverPassesADeadTarget(t *testing.T) {
	t.Parallel()
	destinations := []netip.AddrPort{at4(0, 80), at6(0, 80)}
	lab := newShieldLab(t, destinations...)
	if lab == nil {
		return
	}
	nginx := lab.Target.Nginx(t, 80)
	lab.shield(t, "on")
	lab.holdEveryPort(t)
	expect := func(when string, want bool, protocols ...spec.Protocol) {
		t.Helper()
		for range 3 {
			for _, to := range destinations {
				for _, protocol := range protocols {
					s := spec.Spec{Protocol: protocol}
					if !want {
						s.Timeout = 100 * time.Millisecond
					}
					if passed, output := asKubelet(t, s, to); passed != want {
						t.Errorf("%s, %s to %v: passed is %t: %s", when, protocol, to, passed, output)
					}
				}
			}
		}
	}
	expect("alive", true, spec.TCP, spec.HTTP)
	nginx.Signal(t, syscall.SIGSTOP)
	expect("hung", false, spec.HTTP)
	nginx.Kill()
	expect("exited", false, spec.TCP, spec.HTTP)
	lab.Target.Nginx(t, 80)
	expect("restarted", true, spec.TCP, spec.HTTP)
	lab.Target.Nft(t, "table inet lab { chain input { type filter hook input priority 0; drop; }; }")
	expect("cut off", false, spec.TCP, spec.HTTP)
	lab.Target.Nft(t, "delete table inet lab")
	expect("back", true, spec.TCP, spec.HTTP)
}
