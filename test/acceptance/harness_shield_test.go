package acceptance

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kubelet"
	"github.com/nolinger/nolinger/internal/testlab"
	spec "github.com/nolinger/nolinger/probe"
)

// The block that the shield lends from by default.
const (
	blockLow, blockHigh = 63000, 63255
	fromBlock           = "tcp sport 63000-63255"
)

// portRest is well over the time that a port takes to return after a clean end.
const portRest = 250 * time.Millisecond

// shieldLab is a pair in which the test's own process is the prober to be shielded.
type shieldLab struct {
	*testlab.Pair
	// cgroup holds the test, and elsewhere the daemon.
	cgroup, elsewhere *testlab.Cgroup
	file              string
}

// newShieldLab returns nil, and the test is over, except in the process that [testlab.Isolate] starts.
func newShieldLab(t *testing.T, destinations ...netip.AddrPort) *shieldLab {
	t.Helper()
	if !testlab.Isolate(t) {
		return nil
	}
	lab := &shieldLab{Pair: testlab.NewPair(t), cgroup: testlab.NewCgroup(t), elsewhere: testlab.NewCgroup(t)}
	lab.cgroup.Join(t)
	lab.file = probeFile(t, listedOnly(destinations...)...)
	return lab
}

// listedOnly names destinations in probes that the daemon does not get round to.
func listedOnly(destinations ...netip.AddrPort) (probes []probe) {
	for _, to := range destinations {
		probes = append(probes, probe{url: "tcp://" + to.String(), period: time.Hour, more: []string{"initialDelay: 1h"}})
	}
	return probes
}

// shield starts a daemon, and waits until the mode is in effect for every destination.
func (lab *shieldLab) shield(t testing.TB, mode string, args ...string) *daemon {
	t.Helper()
	d := startDaemon(t, lab.Prober, launch{
		args:    append([]string{"-f", lab.file, "--shield", mode, "--shield-cgroup", lab.cgroup.Path}, args...),
		prepare: func(cmd *exec.Cmd) { lab.elsewhere.Place(cmd) },
	})
	listed := len(d.probes(t))
	d.awaitShield(t, "take up every destination", func(s shieldStatus) bool {
		waiting := slices.ContainsFunc(s.Destinations, func(to shieldedDestination) bool { return !to.Shielded })
		return len(s.Destinations) == listed && (s.Mode == "observe" || !waiting)
	})
	return d
}

// holdEveryPort shrinks the ephemeral range, and binds all of it until release or the end of the test.
func (lab *shieldLab) holdEveryPort(t testing.TB) (release func()) {
	t.Helper()
	// Below the usual range, so that no earlier connection has one of them.
	lab.Prober.Sysctl(t, "net.ipv4.ip_local_port_range", "20000 20063")
	var held []int
	release = func() {
		for _, fd := range held {
			unix.Close(fd)
		}
		held = nil
	}
	t.Cleanup(release)
	for port := 20000; port <= 20063; port++ {
		fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		must(t, err)
		held = append(held, fd)
		must(t, unix.Bind(fd, &unix.SockaddrInet6{Port: port}))
	}
	return release
}

// serveTarget answers HTTP on a port of all the target's addresses.
func (lab *shieldLab) serveTarget(t testing.TB, port string, handler http.HandlerFunc) {
	t.Helper()
	server, listener := &http.Server{Handler: handler}, lab.Target.Listen(t, ":"+port)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
}

// serveOwnAddress replies with the address that was reached, and then closes or resets.
func (lab *shieldLab) serveOwnAddress(t testing.TB, port string, reset bool) {
	t.Helper()
	lab.serveTarget(t, port, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return // The prober reports the missing reply.
		}
		defer conn.Close()
		if reset {
			_ = conn.(*net.TCPConn).SetLinger(0)
		}
		fmt.Fprint(conn, conn.LocalAddr())
	})
}

func at4(i int, port uint16) netip.AddrPort { return netip.AddrPortFrom(testlab.TargetIPv4(i), port) }
func at6(i int, port uint16) netip.AddrPort { return netip.AddrPortFrom(testlab.TargetIPv6(i), port) }

// asKubelet runs one probe with the reference prober, and returns its output if it did not pass.
func asKubelet(t testing.TB, s spec.Spec, to netip.AddrPort) (passed bool, output string) {
	s.Host, s.Port = to.Addr().String(), to.Port()
	if s.Timeout == 0 {
		s.Timeout = lenient
	}
	s = s.WithDefaults()
	verdict := kubelet.New().Probe(t.Context(), &s)
	return verdict.Outcome == spec.Success, verdict.Output
}

// These types too repeat the product's on purpose.

type shieldStatus struct {
	Mode      string `json:"mode"`
	Requested string `json:"requested"`
	Findings  []struct {
		Message string `json:"message"`
	} `json:"findings"`
	Totals       shieldCounts          `json:"totals"`
	Destinations []shieldedDestination `json:"destinations"`
}

type shieldCounts struct {
	Connects        int `json:"connects"`
	Steered         int `json:"steered"`
	FailedConnects  int `json:"failed_connects"`
	ThroughShortage int `json:"through_shortage"`
}

type shieldedDestination struct {
	Address string `json:"address"`
	shieldCounts
	Shielded    bool            `json:"shielded"`
	LastAttempt recordedAttempt `json:"last_attempt"`
}

type recordedAttempt struct {
	Outcome   string `json:"outcome"`
	Steered   bool   `json:"steered"`
	Requested bool   `json:"requested"`
	Replied   bool   `json:"replied"`
}

func (s shieldStatus) of(to netip.AddrPort) shieldedDestination {
	for _, d := range s.Destinations {
		if d.Address == to.String() {
			return d
		}
	}
	return shieldedDestination{}
}

// awaitShield waits until /api/v1/shield meets a condition, and returns it as it was then.
func (d *daemon) awaitShield(t testing.TB, what string, done func(shieldStatus) bool) (status shieldStatus) {
	t.Helper()
	var text string
	defer func() {
		if !done(status) {
			t.Logf("last seen: %.3000s", text)
		}
	}()
	testlab.Eventually(t, "the shield to "+what, func() bool {
		text = d.get(t, "/api/v1/shield")
		status = decode[shieldStatus](t, text)
		return done(status)
	})
	return status
}
