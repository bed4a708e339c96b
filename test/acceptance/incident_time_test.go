package acceptance

import (
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestEachIncidentCountsItsOwnFailures(t *testing.T) {
	t.Parallel()
	const ports = 20
	lab := nginxLab(t)
	limitEphemeralPorts(t, lab.Prober, ports)
	d := startDaemon(t, lab.Prober, launch{args: []string{"-f", publicDir(t)}})
	if d.node(t).Source != "ebpf" {
		testlab.Skip(t, "refused connects are counted only with eBPF")
	}
	type counted struct {
		destination        string
		failures, affected int
	}
	incidents := func() (all []counted) {
		for _, i := range decode[struct {
			Incidents []struct {
				Reason   string
				Evidence struct {
					Destination string
					Figures     map[string]int
					Affected    []struct {
						Failures int `json:"allocation_failures"`
					}
				}
			}
		}](t, d.get(t, "/api/v1/incidents")).Incidents {
			if e := i.Evidence; i.Reason == "port_exhaustion" && len(e.Affected) == 1 {
				all = append(all, counted{e.Destination, e.Figures["allocation_failures"], e.Affected[0].Failures})
			}
		}
		return all
	}
	fail := func(to, connects int, want ...counted) {
		t.Helper()
		for range connects {
			if err := lab.Prober.Do(func() error { return connectAndClose(testlab.TargetIPv4(to)) }); !errors.Is(err, unix.EADDRNOTAVAIL) {
				t.Fatalf("a connect past the range gave %v", err)
			}
		}
		defer func() { t.Logf("want %+v, got %+v", want, incidents()) }()
		testlab.Eventually(t, "the incidents' figures", func() bool { return slices.Equal(incidents(), want) })
	}
	hold(t, lab.Prober, target(0), ports)
	fail(0, 15, counted{target(0), 15, 15})
	fail(0, 84, counted{target(0), 99, 99})
	hold(t, lab.Prober, target(1), ports)
	fail(1, 60, counted{target(1), 60, 60}, counted{target(0), 99, 99})
}
