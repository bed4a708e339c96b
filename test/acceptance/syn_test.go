package acceptance

import (
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestSYNProbes(t *testing.T) {
	t.Parallel()
	lab := nginxLab(t)
	lab.Prober.Listen(t, ":80")
	d := runProbes(t, lab.Prober, steady("v4", "syn://"+target(0)), steady("v6", "syn://"+target6(0)), steady("name", "syn://localhost:80"))
	d.awaitRuns(t, 20)
	d.expectAllPassed(t)
	d.stop(t)
	if left := lab.Target.Sockets(t, "state", "connected"); len(left) > 0 {
		t.Errorf("left on the target: %v", left)
	}
	expectText(t, expectExit(t, lab.Prober, 0, launch{args: []string{"check", "-v", "--timeout", "20s", "syn://" + target(0)}}).Stdout(), "the port is open")
	closed := "syn://" + testlab.TargetIPv4(0).String() + ":81"
	expectText(t, expectExit(t, lab.Prober, 1, launch{args: []string{"check", "--timeout", "20s", closed}}).Stdout(), `\[refused`)
	expectText(t, expectExit(t, lab.Prober, 3, launch{args: []string{"check", closed}, unprivileged: true}).Stdout(), "need CAP_NET_RAW")
}
