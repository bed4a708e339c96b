package acceptance

import (
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestShieldRefusesWhatItCannotAttachTo(t *testing.T) {
	t.Parallel()
	file := probeFile(t, listedOnly(at4(0, 80))...)
	for path, cause := range map[string]string{
		testlab.CgroupRoot(t): "is the root cgroup",
		publicDir(t):          "is not a cgroup v2 directory",
		file:                  "not a directory",
	} {
		for _, mode := range []string{"observe", "on", "auto"} {
			// With no privilege nothing can be attached, should the refusal ever go missing.
			l := launch{args: []string{"run", "-f", file, "--listen", "127.0.0.1:0", "--shield", mode, "--shield-cgroup", path}, unprivileged: true}
			if said := expectExit(t, loopback(t), exitFailed, l).Stderr(); !strings.Contains(said, path) || !strings.Contains(said, cause) {
				t.Errorf("%s: want %s and %q in: %s", mode, path, cause, said)
			}
		}
	}
}

func TestShieldSaysWhyItDoesLess(t *testing.T) {
	t.Parallel()
	file := probeFile(t, listedOnly(at4(0, 80))...)
	for cause, c := range map[string]struct {
		args         []string
		unprivileged bool
	}{
		"CAP_BPF":                   {[]string{"--shield-cgroup", testlab.NewCgroup(t).Path}, true},
		"the kubelet was not found": {},
		"no such file or directory": {args: []string{"--shield-cgroup", testlab.NewCgroup(t).Path + "/gone"}},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			where := testlab.NewNamespace(t)
			on := launch{args: append([]string{"run", "-f", file, "--shield", "on"}, c.args...), unprivileged: c.unprivileged}
			if said := expectExit(t, where, exitFailed, on).Stderr(); !strings.Contains(said, cause) {
				t.Errorf("on: want %q in: %s", cause, said)
			}
			auto := launch{args: append([]string{"-f", file, "--shield", "auto"}, c.args...), unprivileged: c.unprivileged}
			startDaemon(t, where, auto).expectLess(t, "off", cause)
		})
	}
}

func TestShieldOnlyObservesBesideCilium(t *testing.T) {
	t.Parallel()
	c := connection{to: at4(0, 80)}
	lab := newShieldLab(t, c.to)
	if lab == nil {
		return
	}
	lab.Target.Nginx(t, 80)
	d := lab.shield(t, "auto")
	expectSteered(t, c)
	d.stop(t)

	lab.Prober.Run(t, "ip", "link", "add", "cilium_host", "type", "veth", "peer", "name", "cilium_net")
	d = lab.shield(t, "auto")
	d.expectLess(t, "observe", "cilium")
	if got := c.make(); got.err != nil || got.steered() {
		t.Errorf("port %d, error %v; want a port of the kernel's", got.port, got.err)
	}
	d.awaitShield(t, "record the connect", func(s shieldStatus) bool { return s.of(c.to).LastAttempt.Outcome == "connected" })
	d.stop(t)

	lab.shield(t, "on")
	expectSteered(t, c)
}

// expectLess checks that a daemon in mode auto has fallen back, and gives the cause in its status and its log.
func (d *daemon) expectLess(t testing.TB, mode, cause string) {
	t.Helper()
	s := decode[shieldStatus](t, d.get(t, "/api/v1/shield"))
	if s.Mode != mode || s.Requested != "auto" || len(s.Findings) != 1 || !strings.Contains(strings.ToLower(s.Findings[0].Message), strings.ToLower(cause)) {
		t.Errorf("want mode %s because of %q: %+v", mode, cause, s)
	}
	testlab.Eventually(t, "the log to give the cause", func() bool { return len(d.logLines("(?i)"+cause)) > 0 })
}
