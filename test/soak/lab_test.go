package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/nolinger/nolinger/internal/testlab"
)

const (
	period = 100 * time.Millisecond
	// timeout is one that a live server meets on a busy machine.
	timeout = 3 * time.Second

	httpPort, h2cPort, httpsPort, https1Port, grpcPort               = 80, 81, 82, 83, 84
	restartedPort, droppedPort, countedPort, closedPort, churnedPort = 90, 91, 92, 93, 94

	// A second veth, so that one link can go down while the other carries the load.
	sideLink, sideProber, sideTarget = "side0", "198.18.1.1", "198.18.1.2"
)

// A probe is named "group/number". Its group says what is true of its target.
const (
	healthy   = "healthy" // never fails
	counted   = "counted" // never fails, and counts the requests that it gets
	churned   = "churned" // never fails; reloads add and remove its probes
	dead      = "dead"    // never passes
	restarted = "restarted"
	dropped   = "dropped"
	unplugged = "unplugged"
)

type lab struct {
	*testlab.Pair
	t      *testing.T
	random *rand.Rand
	dir    string

	daemon, restartable *testlab.Process
	client              *http.Client

	// The witnesses of attempts: SYNs to the healthy group, and requests to the counted one.
	syns     *testlab.Counter
	requests atomic.Int64
}

func newLab(t *testing.T) *lab {
	l := &lab{Pair: testlab.NewPair(t), t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(*seed, 1))}
	// The API has to work while the conntrack table is full.
	l.Prober.Nft(t, "table inet soak { chain output { type filter hook output priority raw; oif lo notrack; }; }")
	l.addSideLink()
	l.startTargets()
	l.syns = l.Prober.Count(t, "output", fmt.Sprintf(`oifname %q tcp dport %d-%d tcp flags & (syn | ack) == syn`, testlab.Link, httpPort, grpcPort))
	l.write("steady.yaml", steadyProbes())
	l.startDaemon()
	return l
}

func (l *lab) addSideLink() {
	l.Prober.Run(l.t, "ip", "link", "add", sideLink, "type", "veth", "peer", "name", sideLink, "netns", l.Target.Name)
	for side, address := range map[*testlab.Namespace]string{l.Prober: sideProber, l.Target: sideTarget} {
		side.Run(l.t, "ip", "address", "add", address+"/30", "dev", sideLink)
		side.Run(l.t, "ip", "link", "set", sideLink, "up")
	}
	testlab.Eventually(l.t, "the second veth to come up", func() bool {
		return strings.Contains(l.Prober.Run(l.t, "ip", "link", "show", sideLink), "state UP")
	})
}

func (l *lab) startTargets() {
	l.Target.NginxProtocols(l.t, testlab.NginxPorts{HTTP: httpPort, H2C: h2cPort, HTTPS: httpsPort, HTTPS1: https1Port})
	l.Target.Nginx(l.t, droppedPort)
	l.Target.Nginx(l.t, churnedPort)
	l.restartable = l.Target.Nginx(l.t, restartedPort)

	rpc, rpcListener := grpc.NewServer(), l.Target.Listen(l.t, fmt.Sprint(":", grpcPort))
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	go func() { _ = rpc.Serve(rpcListener) }()
	l.t.Cleanup(rpc.Stop)

	web := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { l.requests.Add(1) })}
	webListener := l.Target.Listen(l.t, fmt.Sprint(":", countedPort))
	go func() { _ = web.Serve(webListener) }()
	l.t.Cleanup(func() { web.Close() })
}

// style is a way to probe, and its share of each fifty healthy probes.
type style struct {
	scheme, closeMode string
	port              uint16
	address           func(int) netip.Addr
	share             int
}

var mix = []style{
	{"http", "abort", httpPort, testlab.TargetIPv4, 16},
	{"tcp", "abort", httpPort, testlab.TargetIPv4, 12},
	{"tcp", "silent", httpPort, testlab.TargetIPv4, 6},
	{"syn", "", httpPort, testlab.TargetIPv4, 6},
	{"http", "abort", httpPort, testlab.TargetIPv6, 3},
	{"tcp", "abort", httpPort, testlab.TargetIPv6, 2},
	{"http", "graceful", httpPort, testlab.TargetIPv4, 2},
	{"h2c", "abort", h2cPort, testlab.TargetIPv4, 1},
	{"https", "abort", httpsPort, testlab.TargetIPv4, 1},
	{"grpc", "abort", grpcPort, testlab.TargetIPv4, 1},
}

func entry(group string, i int, url, closeMode string) string {
	return fmt.Sprintf("  - {name: %s/%d, url: %q, period: %v, timeout: %v, failureThreshold: 2, close: %s }\n",
		group, i, url, period, timeout, closeMode)
}

func url(scheme string, address netip.Addr, port uint16) string {
	return scheme + "://" + netip.AddrPortFrom(address, port).String()
}

func steadyProbes() string {
	var styles []style
	for _, s := range mix {
		for range s.share {
			styles = append(styles, s)
		}
	}
	var text strings.Builder
	for i := range *rate / int(time.Second/period) {
		s := styles[i%len(styles)]
		text.WriteString(entry(healthy, i, url(s.scheme, s.address(i), s.port), s.closeMode))
	}
	for i, scheme := range []string{"http", "tcp", "syn"} {
		address := testlab.TargetIPv4(i)
		text.WriteString(entry(restarted, i, url(scheme, address, restartedPort), "") +
			entry(dropped, i, url(scheme, address, droppedPort), "") +
			entry(unplugged, i, url(scheme, netip.MustParseAddr(sideTarget), httpPort), "") +
			entry(counted, i, url("http", address, countedPort), "") +
			entry(dead, i, url(scheme, address, closedPort), ""))
	}
	return text.String() + entry(dead, 3, url("http", testlab.TargetIPv4(0), churnedPort)+"/fail", "")
}

// write replaces a probe file in one step.
func (l *lab) write(name, entries string) {
	hidden := filepath.Join(l.dir, ".new")
	l.must(os.WriteFile(hidden, []byte("probes:\n"+entries), 0o600))
	l.must(os.Rename(hidden, filepath.Join(l.dir, name)))
}

func (l *lab) program() string {
	if *binary != "" {
		return *binary
	}
	path := filepath.Join(l.t.TempDir(), "nolinger")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "../../cmd/nolinger")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		l.t.Fatalf("build nolinger: %v\n%s", err, out)
	}
	return path
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}
