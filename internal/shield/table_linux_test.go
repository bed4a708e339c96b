package shield

import (
	"context"
	"errors"
	"math/bits"
	"net/netip"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/testlab"
)

// fillTable fills this namespace's table with entries that cannot be evicted.
func fillTable(t *testing.T) {
	conn := ctnetlink.Open()
	defer conn.Close()
	to := netip.MustParseAddrPort("127.0.0.2:9")
	for from := netip.MustParseAddr("127.64.0.0"); ; from = from.Next() {
		made, err := conn.Create(ctnetlink.Tuple{Protocol: unix.IPPROTO_UDP, Source: netip.AddrPortFrom(from, 9), Destination: to}, 10*time.Minute)
		if must(t, err); !made {
			return
		}
	}
}

// flood takes each place that comes free, until the test ends. It counts the packets that found none.
func flood(t *testing.T, s *Shield) *atomic.Int64 {
	// A trade of places is a race, which a flood that preempts it on the only CPU wins too often.
	turn := new(sync.Mutex)
	if runtime.NumCPU() == 1 {
		turn = &s.mu
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	refused, done := new(atomic.Int64), make(chan struct{})
	go func() {
		defer close(done)
		for i := 0; i < 1<<26 && ctx.Err() == nil; i++ {
			to := &unix.SockaddrInet4{Addr: [4]byte{127, 1, byte(i >> 8), byte(i)}, Port: 1 + i>>16}
			turn.Lock()
			if errors.Is(unix.Sendto(fd, []byte{0}, 0, to), unix.EPERM) {
				refused.Add(1)
			}
			turn.Unlock()
			if i%100 == 0 {
				time.Sleep(time.Millisecond)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-done
		unix.Close(fd)
	})
	return refused
}

// awaitReserved waits until the programs could lend so many reserved ports, as they could by a probe's next period.
func awaitReserved(t *testing.T, s *Shield, address netip.AddrPort, want int) {
	t.Helper()
	testlab.Eventually(t, "reserved ports for "+address.String(), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		offered := 0
		for i := range s.catalog.watched[address].ring.reserved {
			offered += bits.OnesCount64(atomic.LoadUint64(&s.catalog.watched[address].ring.reserved[i]))
		}
		return offered >= want
	})
}

func TestProbesGetThroughAFullTable(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab := testlab.NewPair(t)
	at := func(i int, port uint16) netip.AddrPort { return netip.AddrPortFrom(testlab.TargetIPv4(i), port) }
	old, old6, closed, service := at(0, 80), netip.AddrPortFrom(testlab.TargetIPv6(0), 80), at(1, 81), at(3, 8080)
	walled, rejected := at(2, 80), at(4, 80)
	lab.Prober.Sysctl(t, "net.netfilter.nf_conntrack_udp_timeout", "600")
	lab.Prober.Nft(t, `table inet strict {
		chain nat { type nat hook output priority -100; tcp dport 8080 dnat ip to `+old.String()+`; }
		chain output { type filter hook output priority 0; ct state invalid drop; ct state established accept; ip daddr `+walled.Addr().String()+` drop; ip daddr `+rejected.Addr().String()+` reject; }
		chain input { type filter hook input priority 0; iif lab0 meta l4proto tcp ct state invalid,new drop; }
	}`)
	go serve(lab.Target.Listen(t, ":80"))
	group := becomeProber(t)
	s, stop := start(t, On, group)
	known := []netip.AddrPort{old, old6, closed, walled, rejected, service}
	s.Apply("pods", podsAt(known...))
	pass := func(t *testing.T, address netip.AddrPort, times int) {
		t.Helper()
		for i := range times {
			awaitReserved(t, s, address, 1)
			// A dropped SYN is repeated after a second, and could then find room by chance.
			if port, err := dialProbe(address, 950*time.Millisecond); err != nil || !block.Contains(port) {
				t.Fatalf("probe %d of %s, from port %d: %v\n%+v", i, address, port, err, s.Status())
			}
		}
	}
	entries := func(address netip.AddrPort) []string {
		return lab.Prober.Conntrack(t, "-p", "tcp", "-d", address.Addr().String())
	}
	for _, address := range []netip.AddrPort{old, old6, service} {
		for i := range 2 {
			_, err := dialProbe(address, testlab.Patience)
			must(t, err)
			awaitReserved(t, s, address, i+1)
		}
	}
	for _, address := range []netip.AddrPort{walled, rejected} {
		if _, err := dialProbe(address, 100*time.Millisecond); err == nil {
			t.Fatal("the firewall let a probe through")
		}
		awaitRecords(t, s, address, 1)
	}

	fillTable(t)
	refused := flood(t, s)
	testlab.Eventually(t, "the flood to be refused", func() bool { return refused.Load() > 0 && s.Status().TableFull })

	t.Run("an unshielded probe fails", func(t *testing.T) {
		// One in some thousands evicts an entry of the flood's.
		if !slices.ContainsFunc([]int{50, 51, 52}, func(i int) bool { _, err := dialProbe(at(i, 80), 200*time.Millisecond); return err != nil }) {
			t.Error("the table is not full")
		}
	})
	t.Run("pods that were there", func(t *testing.T) {
		for _, address := range []netip.AddrPort{old, old6, service} {
			pass(t, address, 20)
			testlab.Eventually(t, "the probes to be counted", func() bool { return rowOf(s, address).ThroughShortage == 20 })
		}
	})
	t.Run("a dead target fails, and passes once it listens", func(t *testing.T) {
		for i := range uint64(2) {
			awaitReserved(t, s, closed, 2)
			if _, err := dialProbe(closed, time.Second); !errors.Is(err, unix.ECONNREFUSED) {
				t.Fatalf("a closed port gave %v", err)
			}
			// The entry has met no rule and may be at fault, so the next connect is the kernel's.
			awaitRecords(t, s, closed, 2*int(i)+1)
			if _, err := dialProbe(closed, 100*time.Millisecond); err == nil || rowOf(s, closed).Steered != i+1 {
				t.Fatalf("the kernel's turn gave %v: %+v", err, rowOf(s, closed))
			}
		}
		listener := lab.Target.Listen(t, ":81")
		go serve(listener)
		pass(t, closed, 5)
		listener.Close()
		awaitReserved(t, s, closed, 1)
		if _, err := dialProbe(closed, time.Second); !errors.Is(err, unix.ECONNREFUSED) {
			t.Fatalf("a port that has closed gave %v", err)
		}
		// After a reset the kernel would give an entry 10 s.
		awaitReserved(t, s, closed, 2)
		for _, entry := range entries(closed) {
			seconds, _ := strconv.Atoi(regexp.MustCompile(`^tcp\s+6 (\d+)`).FindStringSubmatch(entry)[1])
			if seconds < 60 || seconds > 90 || !strings.Contains(entry, "ESTABLISHED") {
				t.Errorf("after a refusal: %s", entry)
			}
		}
	})
	t.Run("a firewall that stopped a probe is not bypassed", func(t *testing.T) {
		for _, address := range []netip.AddrPort{walled, rejected} {
			if _, err := dialProbe(address, 200*time.Millisecond); err == nil || rowOf(s, address).Shielded {
				t.Errorf("%v, %+v", err, rowOf(s, address))
			}
		}
	})
	t.Run("pods that start, and go", func(t *testing.T) {
		for i := range 20 { // more than the spares would serve if places were not handed on
			young := []netip.AddrPort{at(10+i, 80), netip.AddrPortFrom(testlab.TargetIPv6(10+i), 80)}
			s.Apply("pods", podsAt(slices.Concat(known, young)...))
			pass(t, young[0], 2)
			pass(t, young[1], 2)
		}
		s.Apply("pods", podsAt(known...))
		if left := entries(at(29, 80)); len(left) > 0 {
			t.Errorf("a pod that has gone has %q", left)
		}
		t.Logf("%d spare entries are left, and %d packets were refused", s.Status().SpareEntries, refused.Load())
	})
	t.Run("a new daemon takes the entries over", func(t *testing.T) {
		stop()
		s, stop = start(t, On, group)
		s.Apply("inherited", s.Inherited())
		pass(t, old, 5)
		s.Apply("pods", podsAt(known...))
		s.Apply("inherited", nil)
		pass(t, old6, 5)
		pass(t, service, 5)
		lab.Target.Sysctl(t, "net.ipv4.tcp_timestamps", "0")
		pass(t, old, 10)
		if held := entries(old); len(held) > 4 {
			t.Errorf("without timestamps one probe holds %q", held)
		}
	})
}

func TestTableIsFullOnlyWhenAnEntryMayBeRefused(t *testing.T) {
	var w tableWatch
	now := time.Now()
	for _, step := range []struct {
		after          time.Duration
		entries, limit uint64
		full           bool
	}{
		{0, 240_000, 262_144, false}, // nearly full, and steady
		{tick, 240_100, 262_144, false},
		{tick, 250_000, 262_144, true}, // two more ticks would fill it
		{tick, 100_000, 262_144, true},
		{fullLease, 100_000, 262_144, false},
		{tick, 100_000, 90_000, true},
		{fullLease, 100_000, 0, false}, // no limit
	} {
		now = now.Add(step.after)
		if w.take(step.entries, step.limit, now); w.isFull(now) != step.full {
			t.Errorf("%+v", step)
		}
	}
}
