package testlab_test

import (
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestWitnessesSeeEachConnection(t *testing.T) {
	lab := testlab.NewPair(t)
	lab.Target.Nginx(t, 80)
	syns := lab.Target.Count(t, "input", "tcp dport 80 tcp flags == syn")
	targets := []netip.Addr{testlab.TargetIPv4(0), testlab.TargetIPv4(999), testlab.TargetIPv6(999)}
	for _, target := range targets {
		conn, err := lab.Prober.Dial("tcp", netip.AddrPortFrom(target, 80).String())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"); err != nil {
			t.Fatal(err)
		}
		if reply, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(reply), "HTTP/1.1 200") {
			t.Errorf("%v: reply %q, error %v", target, reply, err)
		}
		conn.Close()
	}
	testlab.Eventually(t, "TIME_WAIT on the side that closed first", func() bool {
		return lab.Target.TimeWait(t) == len(targets)
	})
	if got := syns.Packets(t); got != len(targets) {
		t.Errorf("%d SYNs, want %d", got, len(targets))
	}
	if got := lab.Prober.Conntrack(t, "-p", "tcp"); len(got) != len(targets) {
		t.Errorf("want %d conntrack entries, got %q", len(targets), got)
	}
}

func TestIsolatedTestIsTheProber(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	if links, err := net.Interfaces(); err != nil || links[0].Flags&net.FlagUp == 0 {
		t.Fatalf("loopback is not up: %v, %v", links, err)
	}
	for _, name := range []string{"first pair", "second pair"} {
		t.Run(name, func(t *testing.T) {
			lab := testlab.NewPair(t)
			lab.Target.Listen(t, ":80")
			lab.Prober.Sysctl(t, "net.ipv4.ip_local_port_range", "40000 40009")
			conn, err := net.Dial("tcp", netip.AddrPortFrom(testlab.TargetIPv4(0), 80).String())
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if from := conn.LocalAddr().String(); !strings.HasPrefix(from, testlab.ProberIPv4+":4000") {
				t.Errorf("connected from %s", from)
			}
		})
	}
}

// TestOutcome ends as TestOutcomesReachTheCaller tells it to.
func TestOutcome(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	switch os.Getenv("TESTLAB_OUTCOME") {
	case "fail":
		t.Error("told to fail")
	case "skip":
		testlab.Skip(t, "told to skip")
	default:
		if routes := testlab.Current(t).Run(t, "ip", "route"); routes != "" {
			t.Errorf("a fresh namespace has routes: %s", routes)
		}
	}
}

func TestOutcomesReachTheCaller(t *testing.T) {
	testlab.NeedRoot(t)
	for _, c := range []struct{ outcome, ci, want string }{
		{"fail", "", "FAIL"},
		{"skip", "", "SKIP"},
		{"skip", "true", "FAIL"},
	} {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestOutcome$")
		cmd.Env = append(os.Environ(), "TESTLAB_OUTCOME="+c.outcome, "CI="+c.ci)
		child := testlab.Start(t, cmd)
		child.Wait(t)
		out := child.Stdout()
		if !strings.Contains(out, "\n--- "+c.want+": TestOutcome") || !strings.Contains(out, "told to "+c.outcome) {
			t.Errorf("%+v:\n%s", c, out)
		}
	}
}

func TestCleanupLeavesNothing(t *testing.T) {
	testlab.NeedRoot(t)
	var namespace *testlab.Namespace
	var sleeper *testlab.Process
	if !t.Run("lab", func(t *testing.T) {
		namespace = testlab.NewNamespace(t)
		sleeper = namespace.Start(t, exec.Command("sleep", "600"))
	}) || sleeper == nil {
		return
	}
	if !sleeper.Exited() {
		t.Error("the process still runs")
	}
	if _, err := os.Stat(namespace.Path()); !os.IsNotExist(err) {
		t.Errorf("the namespace is still there: %v", err)
	}
}
