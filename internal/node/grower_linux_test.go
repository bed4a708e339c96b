package node

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestAForecastNamesWhoGrowsAndNotWhoHoldsMost(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab := newLab(t)
	pod, m := forwardedPod(t, lab.Prober), open(t, Netlink)
	forecast := func() Cause {
		s := m.Refresh()
		s.Conntrack.Max, s.Conntrack.SecondsToExhaustion = new(uint64(1000)), new(20.0) // the real limit is the machine's
		s.findFullTable()
		return TableCause(&s)
	}
	for range 400 {
		hold(t, 0, web4)
	}
	if said := forecast(); said.Severity != Warning || said.Holder != "" || strings.Contains(said.Message, "established") {
		t.Errorf("after one dump: %+v", said)
	}
	sendUDP(t, pod, netip.AddrPortFrom(web4.Addr(), 53), 50)
	if said := forecast(); said.Holder != podIPv4 || !strings.Contains(said.Message, "holds 50 UDP entries") {
		t.Errorf("after the pod's queries: %+v", said)
	}
}

func TestAGrowerMakesOverHalfOfTheGains(t *testing.T) {
	table := func(unlisted uint64, entries ...uint64) (h tableShares) {
		h.live = unlisted
		for i, n := range entries {
			if n > 0 {
				h.holders, h.live = append(h.holders, Holder{Source: netip.AddrFrom4([4]byte{198, 18, 1, byte(i)}), Entries: n}), h.live+n
			}
		}
		return h
	}
	full := []uint64{90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90}
	for name, c := range map[string]struct {
		before, now tableShares
		want        uint64
	}{
		"a newcomer":                  {table(0, 400), table(0, 400, 50), 50},
		"while another drains":        {table(0, 400, 10), table(0, 100, 60), 60},
		"two alike":                   {table(0, 400, 10), table(0, 450, 60), 0},
		"a crowd that is not listed":  {table(100, 400), table(300, 420), 0},
		"noise":                       {table(0, 400), table(0, 403), 0},
		"one that was just too small": {table(89, append(full, 90)...), table(90, append(full, 0, 91)...), 0},
	} {
		var got uint64
		if grower := c.now.growerSince(c.before); grower != nil {
			got = grower.Entries
		}
		if got != c.want {
			t.Errorf("%s: the grower has %d entries, want %d", name, got, c.want)
		}
	}
}

func TestGrowthIsTakenOverASpan(t *testing.T) {
	var earlier pastShares
	for second := range 20 {
		now := epoch.Add(time.Duration(second) * time.Second)
		earlier = earlier.with(tableShares{taken: now})
		if age := now.Sub(earlier.older.taken); age < min(trendSpan, now.Sub(epoch)) || age >= 2*trendSpan {
			t.Errorf("after %d s, growth is taken over %v", second, age)
		}
	}
}
