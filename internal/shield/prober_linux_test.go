package shield

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

const standInVariable = "SHIELD_STAND_IN"

var standInTarget = netip.MustParseAddrPort("127.0.0.1:80")

// standIn plays a kubelet. It makes a probe for each line that it reads, and prints the source port.
func standIn(role string) {
	if role == "listens" {
		listener, err := net.Listen("tcp", "127.0.0.1:10250")
		if err != nil {
			panic(err)
		}
		defer listener.Close()
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		port, _ := dialProbe(standInTarget, testlab.Patience)
		fmt.Println(port)
	}
}

type standInProcess struct {
	*testlab.Process
	orders io.Writer
}

func startStandIn(t *testing.T, group *testlab.Cgroup, name, role string) standInProcess {
	self, err := os.Executable()
	must(t, err)
	path := filepath.Join(t.TempDir(), name)
	must(t, os.Symlink(self, path))
	cmd := exec.Command(path)
	cmd.Env = append(os.Environ(), standInVariable+"="+role)
	orders, err := cmd.StdinPipe()
	must(t, err)
	return standInProcess{testlab.Start(t, group.Place(cmd)), orders}
}

func (p standInProcess) isSteered(t *testing.T) bool {
	before := len(p.Stdout())
	fmt.Fprintln(p.orders)
	testlab.Eventually(t, "a probe", func() bool { return strings.HasSuffix(p.Stdout()[before:], "\n") })
	port, err := strconv.Atoi(strings.TrimSpace(p.Stdout()[before:]))
	if err != nil || port == 0 {
		t.Fatalf("the probe failed: %s%s", p.Stdout(), p.Stderr())
	}
	return block.Contains(uint16(port))
}

func TestTheKubeletIsFoundAndFollowed(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	go serve(testlab.Current(t).Listen(t, standInTarget.String()))
	if _, err := Open(Options{Mode: On, Ports: block}); err == nil || !strings.Contains(err.Error(), "the kubelet was not found") {
		t.Fatalf("on, with no kubelet: %v", err)
	}
	s, _ := start(t, Auto, "")
	s.Apply("pods", podsAt(standInTarget))
	awaitCgroup := func(t *testing.T, group *testlab.Cgroup) {
		t.Helper()
		testlab.Eventually(t, "the shield to attach to "+group.Path, func() bool {
			status := s.Status()
			return status.Mode == On && status.Cgroup != "" && strings.HasSuffix(group.Path, status.Cgroup) && len(status.Findings) == 0
		})
	}
	awaitMissing := func(t *testing.T) {
		t.Helper()
		testlab.Eventually(t, "the kubelet to be missed", func() bool {
			status := s.Status()
			return status.Mode == Off && len(status.Findings) == 1 && strings.Contains(status.Findings[0].Message, "the kubelet was not found")
		})
	}

	t.Run("not in a pod, whatever that calls itself", func(t *testing.T) {
		pod := testlab.NewCgroup(t).Named(t, "kubepods-pod0d3c8a52_7b1e_4f60_9a44_5e2f6c1b8d07.slice")
		impostor := startStandIn(t, pod, "kubelet-standin", "listens")
		testlab.Eventually(t, "the impostor to be passed over", func() bool {
			if impostor.isSteered(t) {
				t.Fatal("a pod was steered")
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			return len(s.prober.passedOver) > 0
		})
		awaitMissing(t)
	})
	// RKE2's kubelet is in the cgroup of its supervisor, and k3s is one process.
	for _, name := range []string{"kubelet-standin", "k3s-standin", "renamed"} {
		t.Run("by its listener, as "+name, func(t *testing.T) {
			unit := testlab.NewCgroup(t)
			kubelet := startStandIn(t, unit, name, "listens")
			awaitCgroup(t, unit)
			if !kubelet.isSteered(t) {
				t.Error("the kubelet is not steered")
			}
			if startStandIn(t, unit.Named(t, "kubepods"), name, "probes").isSteered(t) {
				t.Error("a cgroup below the kubelet's is steered")
			}
		})
		awaitMissing(t)
	}
	t.Run("by its probes, after it has moved", func(t *testing.T) {
		session, own := testlab.NewCgroup(t), testlab.NewCgroup(t)
		kubelet := startStandIn(t, session, "k3s-standin", "listens")
		awaitCgroup(t, session)
		must(t, os.WriteFile(own.Path+"/cgroup.procs", []byte(strconv.Itoa(kubelet.PID())), 0o600))
		kubelet.isSteered(t)
		awaitCgroup(t, own)
		if !kubelet.isSteered(t) {
			t.Error("the kubelet is not steered")
		}
	})
}

func TestAFailedSelfTestLeavesAutoObserving(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	testlab.Current(t).Nft(t, `table inet wall { chain input { type filter hook input priority 0; tcp sport 63000-63255 tcp flags == syn reject with tcp reset; }; }`)
	go serve(testlab.Current(t).Listen(t, standInTarget.String()))
	group := becomeProber(t)
	if _, err := Open(Options{Mode: On, Cgroup: group, Ports: block}); err == nil || !strings.Contains(err.Error(), "the self-test failed") {
		t.Errorf("on: %v", err)
	}
	s, _ := start(t, Auto, group)
	s.Apply("pods", podsAt(standInTarget))
	port, err := dialProbe(standInTarget, testlab.Patience)
	if status := s.Status(); err != nil || block.Contains(port) || status.Mode != Observe || status.Totals.Connects != 1 || len(status.Findings) != 1 {
		t.Errorf("port %d, %v: %+v", port, err, status)
	}
}

func TestASecondDaemonDoesNotSteer(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	group := becomeProber(t)
	start(t, On, group)
	second, _ := start(t, Auto, group)
	if status := second.Status(); status.Mode != Observe || !strings.Contains(status.Findings[0].Message, "another nolinger") {
		t.Errorf("%+v", status)
	}
}
