package acceptance

import (
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestPacketsLeaveTheTargetCleanAtExit(t *testing.T) {
	t.Parallel()
	lab := testlab.NewPair(t)
	nginx := lab.Target.Nginx(t, 80)
	fromEngine := lab.Target.Count(t, "input", "tcp flags == syn tcp window 16384") // no other SYN offers that
	awaitClean := func(after string) {
		t.Helper()
		testlab.Eventually(t, "the target to have only listeners after "+after, func() bool {
			return len(lab.Target.Sockets(t, "exclude", "listening")) == 0
		})
	}
	var probes []probe
	for _, scheme := range []string{"syn", "tcp", "http"} {
		url, before := scheme+"://"+target(0), fromEngine.Packets(t)
		expectExit(t, lab.Prober, 0, launch{args: []string{"check", "--engine", "packet", "--timeout", "20s", url}})
		// A TCP probe's second attempt may come while the first still waits for a greeting.
		if scheme != "tcp" && fromEngine.Packets(t) == before {
			t.Errorf("the engine did not carry the check of %s", url)
		}
		awaitClean("check " + url)
		p := steady(scheme, url)
		p.more = []string{"engine: packet"}
		probes = append(probes, p)
	}
	before, d := fromEngine.Packets(t), runProbes(t, lab.Prober, probes...)
	testlab.Eventually(t, "the engine to carry the probes", func() bool { return fromEngine.Packets(t) > before+30 })
	d.stop(t)
	awaitClean("the daemon")
	if nginx.Stderr() != "" {
		t.Errorf("nginx logged: %s", nginx.Stderr())
	}
}
