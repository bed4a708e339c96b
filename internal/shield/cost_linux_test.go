package shield

import (
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/testlab"
)

func threadTime(b *testing.B) time.Duration {
	var spent unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &spent))
	return time.Duration(spent.Nano())
}

// BenchmarkUnsteeredConnect times a socket, a refused connect and a close, in short
// alternating rounds in a cgroup with the programs and one without, and reports the median difference.
// Run it in a namespace of its own: unshare -n go test -run '^$' -bench . ./internal/shield
func BenchmarkUnsteeredConnect(b *testing.B) {
	testlab.NeedRoot(b)
	if links, _ := net.Interfaces(); slices.ContainsFunc(links, func(l net.Interface) bool { return l.Flags&net.FlagUp != 0 }) {
		b.Skip("needs a fresh network namespace: run under unshare -n")
	}
	must(b, exec.Command("ip", "link", "set", "lo", "up").Run())
	plain := testlab.NewCgroup(b).Path
	shielded := becomeProber(b)
	s, err := Open(Options{Mode: On, Cgroup: shielded, Ports: block})
	must(b, err)
	defer func() { must(b, s.stop()) }()
	s.Apply("pods", podsAt(netip.MustParseAddrPort("127.0.0.1:80")))

	// As on a node, where the kubelet's cgroup is not named.
	s.prober.finder, err = link.AttachTracing(link.TracingOptions{Program: s.programs.FindKubelet})
	must(b, err)

	for name, linger := range map[string]int32{"an ordinary socket": 0, "a probe of another address": 1} {
		round := func() time.Duration {
			const connects = 200
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			began := threadTime(b)
			for range connects {
				fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
				must(b, err)
				must(b, unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: linger, Linger: linger}))
				_ = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 81})
				unix.Close(fd)
			}
			return (threadTime(b) - began) / connects
		}
		roundIn := func(cgroup string) time.Duration {
			enter(b, cgroup)
			round() // moving a process leaves the caches cold
			return round()
		}
		b.Run(name, func(b *testing.B) {
			var bare, added []time.Duration
			for range 100 {
				must(b, s.prober.finder.Close()) // it sees every cgroup's sockets
				without := roundIn(plain)
				s.prober.finder, err = link.AttachTracing(link.TracingOptions{Program: s.programs.FindKubelet})
				must(b, err)
				bare, added = append(bare, without), append(added, roundIn(shielded)-without)
			}
			slices.Sort(bare)
			slices.Sort(added)
			b.ReportMetric(float64(bare[len(bare)/2]), "ns/op")
			b.ReportMetric(float64(added[len(added)/2]), "added-ns/op")
			if added[len(added)/2] > time.Microsecond {
				b.Errorf("the programs add %v to %v, and the goal is 1 µs", added[len(added)/2], bare[len(bare)/2])
			}
		})
	}
}
