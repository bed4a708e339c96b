package ctnetlink

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ti-mo/conntrack"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestAFailedRequestCostsNoOther(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	c, address := Open(), netip.MustParseAddrPort("127.0.0.1:80")
	defer c.Close()
	for name, request := range map[string]func() error{
		"Delete": func() error { _, err := c.Delete(TCP(address, address)); return err },
		"Drops":  func() error { _, err := c.Drops(); return err },
	} {
		if err := c.conn.Close(); err != nil {
			t.Fatal(err)
		}
		if first, second := request(), request(); first == nil || second != nil {
			t.Errorf("%s on a broken socket: %v, then %v", name, first, second)
		}
	}
}

func TestDropsRiseThroughAWrap(t *testing.T) {
	var c Conn
	before := c.addLosses([]conntrack.Stats{{CPUID: 0, Drop: 7}, {CPUID: 2, Drop: 1<<32 - 1}}).Drop
	after := c.addLosses([]conntrack.Stats{{CPUID: 0, Drop: 8}, {CPUID: 2, Drop: 4}}).Drop
	if before != 1<<32+6 || after != before+6 {
		t.Errorf("%d drops, then %d", before, after)
	}
}

func TestForgettingMakesNoGarbage(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	c := Open()
	defer c.Close()
	for _, address := range []string{"127.0.0.1", "::1"} {
		const runs = 10
		tuple := func(i uint16) Tuple {
			return TCP(netip.AddrPortFrom(netip.MustParseAddr(address), 1000+i), netip.AddrPortFrom(netip.MustParseAddr(address), 80))
		}
		for i := range uint16(runs + 1) {
			if made, err := c.Create(tuple(i), time.Minute); !made {
				t.Fatal(err)
			}
		}
		var next uint16
		allocations := testing.AllocsPerRun(runs, func() {
			if found, err := c.Forget(tuple(next).Source, tuple(next).Destination); !found {
				t.Fatal(err)
			}
			next++
		})
		if left := testlab.Current(t).Conntrack(t, "-p", "tcp", "-s", address); allocations > 0 || len(left) > 0 {
			t.Errorf("%s: %v allocations, and these are left: %v", address, allocations, left)
		}
	}
}
