package socket

import (
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var (
	epoch     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	somewhere = netip.MustParseAddrPort("198.18.0.2:80")
)

func TestPortReturnsAfterItsRest(t *testing.T) {
	for how, rest := range map[ending]time.Duration{
		endClean: 0, endRefused: 0, endHalfClosed: time.Second, endForgotten: 2 * time.Minute, endOccupied: 2 * time.Millisecond,
		endListener: time.Minute, endStale: 2 * time.Minute,
	} {
		table := newPortTable(PortRange{100, 109}, 0, epoch)
		first, _ := table.take(somewhere, false, epoch)
		table.release(first, how, epoch)
		if early, _ := table.take(somewhere, false, epoch.Add(rest-1)); rest > 0 && early.port == first.port {
			t.Errorf("ending %d: the port came back before %v", how, rest)
		}
		if again, _ := table.take(somewhere, false, epoch.Add(rest)); again.port != first.port || again.reused == (how == endRefused || how == endForgotten || how == endStale) {
			t.Errorf("ending %d: after %v got %+v", how, rest, again)
		}
	}
}

func TestHedgeTakesAPortWithNoPast(t *testing.T) {
	table := newPortTable(PortRange{100, 109}, 0, epoch)
	a, _ := table.take(somewhere, false, epoch)
	b, _ := table.take(somewhere, false, epoch)
	table.release(a, endClean, epoch)
	table.release(b, endClean, epoch)
	if hedge, _ := table.take(somewhere, true, epoch.Add(time.Minute)); hedge.port != 102 {
		t.Errorf("the hedge took port %d", hedge.port)
	}
}

func TestOldestStalePortServesWhenAllRest(t *testing.T) {
	table := newPortTable(PortRange{100, 102}, 0, epoch)
	for i, want := range []uint16{100, 101, 102, 100, 101} {
		now := epoch.Add(time.Duration(i) * time.Second)
		got, _ := table.take(somewhere, false, now)
		if table.release(got, endStale, now); got.port != want {
			t.Fatalf("attempt %d took port %d, want %d", i, got.port, want)
		}
	}
}

func TestUnusedRingsAreDropped(t *testing.T) {
	table := newPortTable(PortRange{100, 102}, 0, epoch)
	old, _ := table.take(netip.MustParseAddrPort("198.18.0.3:80"), false, epoch)
	table.release(old, endClean, epoch)
	if table.take(somewhere, false, epoch.Add(5*time.Minute)); len(table.rings) != 1 {
		t.Errorf("%d rings are kept", len(table.rings))
	}
}

func TestLeasesNeverClash(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		block, now := PortRange{100, 107}, epoch
		rest := time.Duration(rapid.IntRange(0, 2).Draw(t, "rest")) * time.Second
		destination := netip.AddrPortFrom(somewhere.Addr(), rapid.Uint16Range(98, 109).Draw(t, "port"))
		table := newPortTable(block, rest, now)
		var held []lease
		freeAt := map[uint16]time.Time{}
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				l, ok := table.take(destination, rapid.Bool().Draw(t, "hedge"), now)
				if !ok {
					return
				}
				if !block.contains(l.port) || l.port == destination.Port() || freeAt[l.port].After(now) {
					t.Fatalf("got port %d", l.port)
				}
				held, freeAt[l.port] = append(held, l), now.Add(1000*time.Hour)
			},
			"release": func(t *rapid.T) {
				if len(held) > 0 {
					table.release(held[0], ending(rapid.IntRange(0, int(endListener)).Draw(t, "how")), now)
					held, freeAt[held[0].port] = held[1:], now.Add(rest)
				}
			},
			"wait": func(t *rapid.T) {
				now = now.Add(time.Duration(rapid.IntRange(0, 200).Draw(t, "seconds")) * time.Second)
			},
		})
	})
}

func TestPortRangeText(t *testing.T) {
	var ports PortRange
	if err := ports.UnmarshalText([]byte(" 61000 - 61009")); err != nil || ports.String() != "61000-61009" {
		t.Errorf("got %v, %v", ports, err)
	}
	for _, text := range []string{"", "61000", "0-5", "9-8", "1-65536", "a-b"} {
		if ports.UnmarshalText([]byte(text)) == nil || ports.String() != "61000-61009" {
			t.Errorf("%q was accepted, or left %v", text, ports)
		}
	}
}

func TestCautiousRestYields(t *testing.T) {
	table := newPortTable(PortRange{100, 101}, 0, epoch)
	for i, c := range []struct {
		frugal bool
		want   uint16
	}{{false, 100}, {false, 101}, {true, 100}, {true, 100}} {
		table.caution = Caution{Rest: time.Hour, Frugal: c.frugal}
		got, _ := table.take(somewhere, false, epoch)
		if table.release(got, endClean, epoch); got.port != c.want {
			t.Fatalf("attempt %d took port %d, want %d", i, got.port, c.want)
		}
	}
}
