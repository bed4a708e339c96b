package ctnetlink

import (
	"net/netip"
	"testing"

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
