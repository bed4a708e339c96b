package conntrack

import (
	"net/netip"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestForgetDeletesExactlyOneEntry(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab := newLab(t)
	service := netip.AddrPortFrom(testlab.TargetIPv4(9), 8080)
	lab.Prober.Nft(t, "table ip service { chain out { type nat hook output priority -100; tcp dport 8080 dnat to "+web4.String()+"; }; }")
	m := open(t, Off)
	m.mu.Lock() // as during a census
	defer m.mu.Unlock()
	for i, destination := range []netip.AddrPort{web4, web6, service} {
		hold(t, 0, destination)
		source := hold(t, 61000+i, destination)
		entries := func() int { return len(lab.Prober.Conntrack(t, "-p", "tcp")) }
		before := entries()
		for _, want := range []bool{true, false} {
			if found, err := m.Forget(source, destination); err != nil || found != want {
				t.Errorf("Forget(%s, %s) = %t, %v; want %t", source, destination, found, err, want)
			}
		}
		left := lab.Prober.Conntrack(t, "-p", "tcp", "--sport", strconv.Itoa(int(source.Port())))
		if after := entries(); after != before-1 || len(left) != 0 {
			t.Errorf("%s: %d entries became %d, and %q is left", destination, before, after, left)
		}
	}

	// A request without a tuple would empty the table.
	for _, pair := range [][2]netip.AddrPort{{}, {web4, web6}, {web4, {}}, {netip.AddrPortFrom(web4.Addr(), 0), web4}} {
		if _, err := m.Forget(pair[0], pair[1]); err == nil {
			t.Errorf("Forget(%s, %s) succeeded", pair[0], pair[1])
		}
	}
	if left := lab.Prober.Conntrack(t, "-p", "tcp"); len(left) != 3 {
		t.Errorf("want 3 entries left: %q", left)
	}
}

func TestAClosedMonitorFailsPlainly(t *testing.T) {
	m := open(t, Netlink)
	check(t, m.Close())
	_, forgetErr := m.Forget(web4, web4)
	_, dropsErr := m.Drops()
	if snapshot := m.Refresh(); forgetErr == nil || dropsErr == nil || snapshot.Verdict != Unknown {
		t.Errorf("after Close: %v, %v, %+v", forgetErr, dropsErr, snapshot)
	}
}

// sendFlows makes one UDP entry for each of n loopback addresses, and returns
// how many packets conntrack refused.
func sendFlows(t testing.TB, n int) (refused int) {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	defer func() { _ = unix.Close(fd) }()
	check(t, unix.Bind(fd, &unix.SockaddrInet4{Port: 9}))
	address := netip.MustParseAddr("127.1.0.0")
	for range n {
		address = address.Next()
		if unix.Sendto(fd, nil, 0, &unix.SockaddrInet4{Addr: address.As4(), Port: 9}) != nil {
			refused++
		}
	}
	return refused
}
