package acceptance

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/testlab"
)

var (
	longConnects = flag.Int64("connects", 10_000, "steered connects that the shield's long run makes")
	longSeed     = flag.Uint64("seed", 1, "seed of the shield's long run")
)

const (
	longWorkers = 32
	// One connect in controlShare is unshielded. More would fill the conntrack table.
	controlShare = 16
	// longPace keeps the entries of the connects that are not steered within a table of 262,144.
	longPace = time.Second / 8000
)

// group is destinations that meet the same fault.
type group struct {
	name         string
	destinations []netip.AddrPort
	exchanges    []exchange
	// weight is its share of the connects.
	weight int
	// outage is odd while the lab itself breaks the group's connections.
	outage atomic.Int64
}

func (c *group) during(fault func()) {
	c.outage.Add(1)
	defer c.outage.Add(1)
	fault()
}

// span is count addresses of 198.19.subnet.0/24.
func span(subnet, count int, port uint16) (destinations []netip.AddrPort) {
	for i := range count {
		destinations = append(destinations, at4(subnet<<8+i, port))
	}
	return destinations
}

// longTally counts connects by group, path and result.
type longTally struct {
	steered, overlapped atomic.Int64

	mu     sync.Mutex
	counts map[longKey]int
	// harm is the first few results that no outage explains.
	harm []string
}

type longKey struct{ group, path, result string }

const deadGroup = "dead"

func (l *longTally) record(in *group, c connection, got connected, outage bool) {
	key := longKey{in.name, "left to the kernel", "passed"}
	if c.unmarked {
		key.path = "control"
	} else if got.steered() {
		key.path = "steered"
		l.steered.Add(1)
	}
	// What a target that is going or gone does to any connection.
	cutOff := slices.ContainsFunc([]error{unix.ECONNREFUSED, unix.ECONNRESET, unix.EPIPE, errNoReply}, func(e error) bool { return errors.Is(got.err, e) })
	expected := got.err == nil
	switch {
	case got.late:
		key.result, expected = "handshake over 1 s", false
	case in.name == deadGroup && got.err != nil:
		key.result, expected = got.err.Error(), errors.Is(got.err, unix.ECONNREFUSED)
	case in.name == deadGroup:
		expected = false
	case cutOff && outage:
		key.result, expected = "cut off by the outage", true
	case got.err != nil:
		key.result = got.err.Error()
	case got.resent:
		key.result = "passed, SYN resent"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[key]++
	if !expected && len(l.harm) < 20 {
		l.harm = append(l.harm, fmt.Sprintf("%s %v, to %v from port %d, exchange %d", time.Now().Format("15:04:05.000"), key, c.to, got.port, c.exchange))
	}
}

func (l *longTally) String() string {
	var rows []string
	for key := range l.counts {
		rows = append(rows, fmt.Sprintf("%-17s %-19s %-32s %9d", key.group, key.path, key.result, l.counts[key]))
	}
	slices.Sort(rows)
	return strings.Join(rows, "\n")
}

// drive connects to the groups from many workers until stop is called.
func (l *longTally) drive(groups []*group) (stop func()) {
	var weighted []*group
	open := map[netip.AddrPort]*atomic.Int32{}
	for _, c := range groups {
		weighted = append(weighted, slices.Repeat([]*group{c}, c.weight)...)
		for _, to := range c.destinations {
			open[to] = new(atomic.Int32)
		}
	}
	var stopped atomic.Bool
	var workers sync.WaitGroup
	for worker := range uint64(longWorkers) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(*longSeed, worker))
			pace := time.NewTicker(longPace * longWorkers)
			defer pace.Stop()
			for ; !stopped.Load(); <-pace.C {
				in := pick(random, weighted)
				c := connection{to: pick(random, in.destinations), exchange: pick(random, in.exchanges), unmarked: random.IntN(controlShare) == 0}
				overlaps, before := open[c.to].Add(1) > 1, in.outage.Load()
				got := c.make()
				open[c.to].Add(-1)
				l.record(in, c, got, before%2 == 1 || in.outage.Load() != before)
				if overlaps && got.steered() {
					l.overlapped.Add(1)
				}
			}
		})
	}
	return sync.OnceFunc(func() { stopped.Store(true); workers.Wait() })
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// addPod joins one more namespace to the prober, with nginx on port 80 of every
// target address. It returns the gateway of a route that leads there.
func addPod(t testing.TB, lab *shieldLab, n int, timestamps string) (gateway string) {
	t.Helper()
	pod, link := testlab.NewNamespace(t), fmt.Sprint("pod", n)
	near, gateway := fmt.Sprintf("198.18.%d.1", n), fmt.Sprintf("198.18.%d.2", n)
	ip := func(in *testlab.Namespace, command string) { in.Run(t, "ip", strings.Fields(command)...) }
	ip(lab.Prober, "link add "+link+" up type veth peer name "+link+" netns "+pod.Name)
	ip(lab.Prober, "address add "+near+"/30 dev "+link)
	ip(pod, "link set "+link+" up")
	ip(pod, "address add "+gateway+"/30 dev "+link)
	ip(pod, "route add local "+testlab.TargetRangeIPv4+" dev lo")
	ip(pod, "route add default via "+near)
	pod.Sysctl(t, "net.ipv4.tcp_timestamps", timestamps)
	pod.Nginx(t, 80)
	hold(t, lab.Prober, gateway+":80", 1) // Finds the neighbour.
	return gateway
}

// Outside an outage that the lab makes, no connect may fail, shielded or not.
// Within one, it may only be refused or reset, as the control's are.
func TestShieldLongRun(t *testing.T) {
	usual, all := []exchange{nothing, wholeReply}, []exchange{nothing, wholeReply, wholeReply, firstByte}
	restarting := &group{name: "restarting", destinations: span(1, 40, 81), exchanges: usual, weight: 8}
	moving := &group{name: "moving", destinations: span(2, 40, 80), exchanges: usual, weight: 6}
	ipv6 := &group{name: "IPv6", exchanges: usual, weight: 10}
	for i := range 40 {
		ipv6.destinations = append(ipv6.destinations, at6(i, 80))
	}
	groups := []*group{
		restarting, moving, ipv6,
		{name: "plain", destinations: span(0, 60, 80), exchanges: usual, weight: 14},
		{name: "overlapping", destinations: span(3, 4, 80), exchanges: usual, weight: 8},
		{name: "no timestamps", destinations: span(4, 60, 80), exchanges: usual, weight: 4},
		{name: "lost FINs", destinations: span(5, 40, 80), exchanges: usual, weight: 6},
		{name: "lost RSTs, ours", destinations: span(6, 40, 80), exchanges: all, weight: 3},
		{name: "lost RSTs, theirs", destinations: span(7, 20, 82), exchanges: []exchange{wholeReply}, weight: 3},
		{name: deadGroup, destinations: span(8, 4, 83), exchanges: usual, weight: 1},
	}
	var destinations []netip.AddrPort
	for _, c := range groups {
		destinations = append(destinations, c.destinations...)
	}
	lab := newShieldLab(t, destinations...)
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	nginx := lab.Target.Nginx(t, 81)
	lab.serveOwnAddress(t, "82", true)
	gateways := []string{addPod(t, lab, 1, "0"), addPod(t, lab, 2, "1"), addPod(t, lab, 3, "1")}
	lab.Prober.Run(t, "ip", "route", "add", "198.19.4.0/24", "via", gateways[0])
	// The node's conntrack sees the lost packets of the prober, and not those of the target.
	lab.Target.Nft(t, `table ip lab {
		counter fins {}
		counter resets {}
		chain input { type filter hook input priority 0
			ip daddr 198.19.5.0/24 tcp flags & fin == fin numgen inc mod 20 0 counter name fins drop
			ip daddr 198.19.6.0/24 tcp flags & rst == rst numgen inc mod 4 0 counter name resets drop
		}
		chain output { type filter hook output priority 0
			ip saddr 198.19.7.0/24 tcp flags & rst == rst numgen inc mod 4 0 counter name resets drop
		}
	}`)
	lab.Prober.Nft(t, `table ip lab {
		counter fins {}
		chain arrive { type filter hook prerouting priority -300
			ip saddr 198.19.5.0/24 tcp flags & fin == fin numgen inc mod 20 0 counter name fins drop
		}
	}`)
	lent := lab.Prober.Count(t, "output", fromBlock+syn)
	d := lab.shield(t, "on")

	tally := &longTally{counts: map[longKey]int{}}
	moves := 0
	faults := []func(){
		func() { restarting.during(func() { nginx.Kill(); nginx = lab.Target.Nginx(t, 81) }) },
		func() {
			moves++
			moving.during(func() {
				lab.Prober.Run(t, "ip", "route", "replace", "198.19.2.0/24", "via", gateways[moves%len(gateways)])
			})
		},
		func() { d.Kill(); d = lab.shield(t, "on") },
	}
	began, stop := time.Now(), tally.drive(groups)
	defer stop()
	random, rounds := rand.New(rand.NewPCG(*longSeed, longWorkers)), max(3, *longConnects/50_000)
	steps, step := rounds*int64(len(faults))+1, int64(0)
	// A run that would time out ends early, so that its figures are not lost.
	deadline, limited := t.Deadline()
	inTime := func() bool { return !limited || time.Until(deadline) > lenient }
	advance := func() {
		for step++; tally.steered.Load() < *longConnects*step/steps && inTime(); {
			before := tally.steered.Load()
			testlab.Eventually(t, "more steered connects", func() bool { time.Sleep(10 * time.Millisecond); return tally.steered.Load() > before })
		}
	}
	for round := int64(0); round < rounds && inTime(); round++ {
		for _, i := range random.Perm(len(faults)) {
			advance()
			faults[i]()
		}
	}
	advance()
	stop()

	fins := lab.Target.NamedCounter(t, "ip", "lab", "fins") + lab.Prober.NamedCounter(t, "ip", "lab", "fins")
	resets, steered := lab.Target.NamedCounter(t, "ip", "lab", "resets"), int(tally.steered.Load())
	t.Logf("seed %d: %d steered connects to %d destinations in %v; %d overlapped another; %d FINs and %d RSTs lost; %d restarts, moves and kills each\n%v",
		*longSeed, steered, len(destinations), time.Since(began).Round(time.Second), tally.overlapped.Load(), fins, resets, moves, tally)
	if int64(steered) < *longConnects {
		t.Errorf("out of time before %d steered connects", *longConnects)
	}
	if len(tally.harm) > 0 {
		t.Errorf("results that no outage explains:\n%s", strings.Join(tally.harm, "\n"))
	}
	if syns := lent.Packets(t); syns < steered {
		t.Errorf("nftables saw only %d SYNs from the block", syns)
	}
	if fins == 0 || resets == 0 || tally.overlapped.Load() == 0 {
		t.Error("a fault never happened")
	}
	for _, c := range groups {
		if c.name != deadGroup && (tally.counts[longKey{c.name, "steered", "passed"}] == 0 || tally.counts[longKey{c.name, "control", "passed"}] == 0) {
			t.Errorf("%s: want both steered and control connects", c.name)
		}
	}
}
