package shield

import (
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/testlab"
)

// BenchmarkUnsteeredConnect times a socket, a refused connect and a close, in short
// alternating rounds with and without the programs, and reports the median difference.
// Run it in a namespace of its own: unshare -n go test -run '^$' -bench . ./internal/shield
func BenchmarkUnsteeredConnect(b *testing.B) {
	testlab.NeedRoot(b)
	if links, _ := net.Interfaces(); slices.ContainsFunc(links, func(l net.Interface) bool { return l.Flags&net.FlagUp != 0 }) {
		b.Skip("needs a fresh network namespace: run under unshare -n")
	}
	must(b, exec.Command("ip", "link", "set", "lo", "up").Run())
	s, err := Open(Options{Mode: On, Cgroup: becomeProber(b), Ports: block})
	must(b, err)
	defer func() { must(b, s.stop()) }()
	s.Apply("pods", podsAt(netip.MustParseAddrPort("127.0.0.1:80")))
	group := s.prober.group

	for name, linger := range map[string]int32{"an ordinary socket": 0, "a probe of another address": 1} {
		round := func() time.Duration {
			const connects = 200
			began := time.Now()
			for range connects {
				fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
				must(b, err)
				must(b, unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: linger, Linger: linger}))
				_ = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 81})
				unix.Close(fd)
			}
			return time.Since(began) / connects
		}
		b.Run(name, func(b *testing.B) {
			var bare, added []time.Duration
			for range 300 {
				s.prober.detach()
				without := round()
				s.prober.attach(group)
				must(b, s.prober.err)
				bare, added = append(bare, without), append(added, round()-without)
			}
			slices.Sort(bare)
			slices.Sort(added)
			b.ReportMetric(float64(bare[len(bare)/2]), "ns/op")
			b.ReportMetric(float64(added[len(added)/2]), "added-ns/op")
			if added[len(added)/2] > time.Microsecond {
				b.Error("the programs add over 1 µs")
			}
		})
	}
}
