package shield

import (
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// As the kubelet's does, this client leaves its connect running after its timeout.
func TestAFirewallThatDropsTheBlockFailsNoTwoProbesInARow(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	lab, target := testlab.NewPair(t), netip.AddrPortFrom(testlab.TargetIPv4(0), 80)
	lab.Target.Nginx(t, 80)
	lab.Target.Nft(t, "table inet f { chain in { type filter hook input priority 0; tcp sport "+block.String()+" drop; }; }")
	s, _ := start(t, On, becomeProber(t))
	s.Apply("pods", podsAt(target))
	client := http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{Control: markAsProbe}).DialContext, DisableKeepAlives: true}}
	passes := 0
	for i, want := range []bool{false, true, false, true, true, true, true} {
		if client.Timeout = 300 * time.Millisecond; want {
			client.Timeout = testlab.Patience
		}
		response, err := client.Get("http://" + target.String())
		if (err == nil) != want {
			t.Fatalf("probe %d: %v\n%+v", i, err, rowOf(s, target))
		}
		if want {
			response.Body.Close()
			passes++
			awaitRecords(t, s, target, passes)
		}
	}
	if row := rowOf(s, target); row.Shielded || row.Steered != 2 {
		t.Errorf("%+v", row)
	}
}

func TestMadeEntriesThatFailWhereTheKernelPassesAreGivenUp(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	s, _ := start(t, On, becomeProber(t))
	s.Apply("pods", podsAt(standInTarget))
	s.mu.Lock()
	defer s.mu.Unlock()
	r, now := s.catalog.watched[standInTarget].ring, time.Now()
	r.entries[0] = &reservation{source: loopback}
	for range maxStrikes {
		if !r.mayMakeEntries() {
			t.Fatal("given up too soon")
		}
		s.lender.judge(r, &bpfRecord{Reserved: 1, Port: r.tuple(loopback, 0).Source.Port()}, Attempt{Outcome: Refused, TableFull: true}, now)
		s.lender.judge(r, &bpfRecord{}, Attempt{Outcome: Connected, TableFull: true}, now)
	}
	if r.mayMakeEntries() || len(r.entries) > 0 {
		t.Errorf("%+v, with %d entries", r.trust, len(r.entries))
	}
}
