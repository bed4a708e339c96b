package acceptance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

// A connection that takes over an old conntrack entry would keep that entry's NAT and its place in a firewall.
func TestShieldFollowsChangedRules(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		exchange exchange
		reset    bool
	}{
		"the target closes": {wholeReply, false},
		"the target resets": {wholeReply, true},
		"the prober closes": {nothing, false},
		"the prober resets": {firstByte, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service := connection{to: at4(0, 80), exchange: c.exchange}
			lab := newShieldLab(t, service.to)
			if lab == nil {
				return
			}
			lab.serveOwnAddress(t, "80", c.reset)
			lab.Prober.Nft(t, `table ip lab {
				chain translate { type nat hook output priority -100; }
				chain filter { type filter hook output priority 0; ct state established accept; jump rules; }
				chain rules {}
			}`)
			lab.shield(t, "on")
			for backend := 1; backend <= 4; backend++ {
				address := testlab.TargetIPv4(backend)
				arrived := lab.Target.Count(t, "input", fmt.Sprint("ip daddr ", address, syn))
				lab.Prober.Nft(t, fmt.Sprintf("flush chain ip lab translate; add rule ip lab translate ip daddr %v dnat to %v", service.to.Addr(), address))
				for run := 1; run <= 2; run++ {
					got := expectSteered(t, service)
					if n := arrived.Packets(t); n < run || c.exchange == wholeReply && !strings.HasPrefix(got.reply, address.String()+":") {
						t.Fatalf("%v got %d SYNs of %d connects; port %d had the reply %q", address, n, run, got.port, got.reply)
					}
					time.Sleep(portRest)
				}
			}
			lab.Prober.Nft(t, "add rule ip lab rules tcp dport 80 drop")
			service.timeout = 100 * time.Millisecond
			for run := range 6 {
				if got := service.make(); got.err == nil || run == 0 && !got.steered() {
					t.Fatalf("connect %d behind the drop rule: %+v", run, got)
				}
			}
		})
	}
}

func TestShieldYieldsToAFirewallOnItsBlock(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ hook, verdict string }{
		"dropped at the target":  {"input", "drop"},
		"reset at the target":    {"input", "reject with tcp reset"},
		"rejected at the target": {"input", "reject"},
		"dropped on the node":    {"output", "drop"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			probe := connection{to: at4(0, 80), exchange: wholeReply}
			lab := newShieldLab(t, probe.to)
			if lab == nil {
				return
			}
			lab.Target.Nginx(t, 80)
			lab.shield(t, "on")
			expectSteered(t, probe)
			side := lab.Target
			if c.hook == "output" {
				side = lab.Prober
			}
			side.Nft(t, fmt.Sprintf("table inet lab { chain block { type filter hook %s priority 0; %s %s; }; }", c.hook, fromBlock, c.verdict))
			probe.timeout = time.Second
			history := ""
			for range 8 {
				if probe.make().err != nil {
					history += "x"
				} else {
					history += "."
				}
				time.Sleep(portRest)
			}
			t.Log("probes, with x for a failure:", history)
			if !strings.Contains(history, "x") || strings.Contains(history, "xxx") {
				t.Error("want the rule to bite, but never three times in a row")
			}
		})
	}
}
