//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	kubeletCgroup = "/sys/fs/cgroup/system.slice/kubelet.service"
	threshold     = 3
	// probeTimeout, in seconds, allows for an emulated node.
	probeTimeout = 5
	// mostLeft is how many entries or TIME_WAIT sockets a shielded probe must stay under.
	mostLeft = 5
)

var (
	healthyPods = flag.Int("pods", 4, "how many healthy pods TestShield starts; 20 saturate an emulated node")
	shortFor    = flag.Duration("shortage", time.Minute, "how long each shortage of TestShield lasts")
)

// TestShield shares one set of healthy pods, as starting them takes longest. The kubelet's
// own counters and the pods' statuses are the witnesses.
func TestShield(t *testing.T) {
	setShield(t, "auto")
	// The other protocols cost an emulated node too much for more than one of each.
	healthy := []*pod{livePod("http", "http"), livePod("tcp", "tcp"), livePod("https", "https"), livePod("grpc", "grpc")}
	for len(healthy) < *healthyPods {
		healthy = append(healthy, livePod("tcp", "tcp"))
	}
	healthy = healthy[:*healthyPods]
	create(t, healthy...)
	awaitStarted(t, healthy...)
	awaitSteering(t, healthy...)

	var shielded []restartTimes
	t.Run("ports held", func(t *testing.T) { shielded = append(shielded, survive(t, healthy, holdPorts, nil)) })
	// Before the flood, which would evict what there is to count.
	t.Run("footprint", func(t *testing.T) {
		entries, sockets := leftOnNode(t, healthy)
		if most := mostLeft * len(healthy); entries == 0 || entries >= most || sockets >= most {
			t.Errorf("want under %d of each, and some entries", most)
		}
	})
	t.Run("table full", func(t *testing.T) {
		shielded = append(shielded, survive(t, healthy, floodTable, livePod("late", "http")))
	})
	t.Run("only probes are steered", func(t *testing.T) { expectOthersLeftAlone(t, healthy[0], healthy[len(healthy)-1]) })
	t.Run("daemon restarts", func(t *testing.T) {
		before := tallyOf(t, healthy...)
		restartDaemon(t)
		awaitSteering(t, healthy...)
		got := tallyOf(t, healthy...).since(before)
		if t.Log(got); got.failed > 0 || got.restarts > 0 || got.passed == 0 {
			t.Error("want every probe to pass")
		}
	})
	t.Run("kubelet restarts", func(t *testing.T) { expectShieldToFollowKubelet(t, healthy) })

	// The control comes last, since an emulated node takes minutes to restart all the pods.
	t.Run("off", func(t *testing.T) {
		setShield(t, "off")
		t.Run("sick pods", func(t *testing.T) {
			plain := newSickPods(t).breakAndTime(t)
			for _, times := range shielded {
				times.expectLike(t, plain)
			}
		})
		leftOnNode(t, healthy)
		t.Run("ports held", func(t *testing.T) { succumb(t, healthy, holdPorts) })
		t.Run("table full", func(t *testing.T) { succumb(t, healthy, floodTable) })
	})
}

// livePod has a liveness probe every second. Its startup probe waits for a slow node to start it.
func livePod(name, protocol string) *pod {
	p := newPod(name, protocol+":8000=healthy")
	c := &p.Spec.Containers[0]
	c.LivenessProbe = kubeletProbe(protocol, 8000, 1, probeTimeout, threshold)
	c.StartupProbe = kubeletProbe(protocol, 8000, 1, probeTimeout, int32(patience.Seconds()))
	return p
}

// survive takes the shielded pods through a shortage. A late pod is created during it.
func survive(t *testing.T, healthy []*pod, begin shortage, late *pod) restartTimes {
	sick := newSickPods(t)
	awaitSteering(t, sick.hanging, sick.exiting)
	before, through := tallyOf(t, healthy...), shieldDocument(t).Totals.ThroughShortage

	end := begin(t)
	over := time.After(*shortFor)
	times := sick.breakAndTime(t)
	awaitStarted(t, sick.hanging, sick.exiting)
	if late != nil {
		began := time.Now()
		create(t, late)
		awaitStarted(t, late)
		t.Logf("a new pod passed its startup probe after %.1f s", time.Since(began).Seconds())
	}
	<-over
	end()

	got := tallyOf(t, healthy...).since(before)
	through = shieldDocument(t).Totals.ThroughShortage - through
	t.Logf("%v; the shield counts %d through the shortage", got, through)
	// A pod may lose the one probe that begins as the shortage does, before the daemon can know of it.
	if due := len(healthy) * int(shortFor.Seconds()); got.restarts > 0 || got.failed > len(healthy) || got.passed < due/2 || through < due/2 {
		t.Errorf("want no restart, at most one failure a pod, and most of %d probes", due)
	}
	if late != nil {
		if got := tallyOf(t, late); got.restarts > 0 || got.failed > 0 {
			t.Errorf("the new pod had %v", got)
		}
	}
	if got := tallyOf(t, sick.hanging); got.restarts != 1 || got.failed != threshold {
		t.Errorf("the hanging pod had %v; want one restart, for %d failures", got, threshold)
	}
	if got := restartsOf(t, sick.exiting); got != 1 {
		t.Errorf("the pod that exited had %d restarts", got)
	}
	sick.hanging.expectExplanation(t, `^Normal .*the kubelet's attempts .*connected but got no reply within the timeout.* did not stop these attempts`)
	return times
}

// succumb is the control: it expects the same shortage to restart healthy pods.
func succumb(t *testing.T, healthy []*pod, begin shortage) {
	awaitPassing(t, healthy)
	before, killed := tallyOf(t, healthy...), killsOf(t, healthy)
	end := begin(t)
	time.Sleep(*shortFor)
	eventually(t, func() error {
		if killsOf(t, healthy) == killed {
			return errors.New("no pod was killed, so this shortage shows nothing of the shield")
		}
		return nil
	})
	end()
	eventually(t, func() error {
		if restartsOf(t, healthy...) == before.restarts {
			return errors.New("no pod was restarted")
		}
		return nil
	})
	t.Logf("the kubelet killed %d containers for their liveness probes; so far %v", killsOf(t, healthy)-killed, tallyOf(t, healthy...).since(before))
}

// awaitPassing waits until each pod's liveness probe has passed again, and so no restart is under way.
func awaitPassing(t *testing.T, pods []*pod) {
	t.Helper()
	before := tallies(t)
	eventually(t, func() error {
		now := tallies(t)
		for _, p := range pods {
			if now[p.Name].passed == before[p.Name].passed {
				return fmt.Errorf("%s has not passed its liveness probe", p.Name)
			}
		}
		return nil
	})
	awaitStarted(t, pods...)
}

// sickPods are new each time, since the kubelet delays a container's second restart.
type sickPods struct{ hanging, exiting *pod }

type restartTimes struct{ hanging, exiting time.Duration }

// expectLike allows for a busy machine. The exact check is the count of failed probes.
func (times restartTimes) expectLike(t *testing.T, plain restartTimes) {
	t.Helper()
	const allowance = 30 * time.Second
	if times.hanging > plain.hanging+allowance || times.exiting > plain.exiting+allowance {
		t.Errorf("restarts took %v with the shield, and %v without", times, plain)
	}
}

func (times restartTimes) String() string {
	return fmt.Sprintf("%.1f s for the hanging pod and %.1f s for the one that exited", times.hanging.Seconds(), times.exiting.Seconds())
}

func newSickPods(t *testing.T) sickPods {
	t.Helper()
	s := sickPods{livePod("hanging", "http"), livePod("exiting", "http")}
	start(t, s.hanging, s.exiting) // This leaves a connection to each open, for use during a shortage.
	awaitStarted(t, s.hanging, s.exiting)
	return s
}

// breakAndTime times from the requests that break the pods until the API server shows each restart.
func (s sickPods) breakAndTime(t *testing.T) (times restartTimes) {
	t.Helper()
	began := time.Now()
	s.hanging.set(t, "http:8000=hanging")
	s.exiting.control(t, "/exit")
	waiting := map[*pod]*time.Duration{s.hanging: &times.hanging, s.exiting: &times.exiting}
	eventually(t, func() error {
		for p, took := range waiting {
			if restartsOf(t, p) > 0 {
				*took = time.Since(began)
				delete(waiting, p)
			}
		}
		for p := range waiting {
			return fmt.Errorf("%s was not restarted", p.Name)
		}
		return nil
	})
	t.Log("restarts took", times)
	return times
}

func leftOnNode(t *testing.T, pods []*pod) (entries, sockets int) {
	t.Helper()
	table, timeWait := onNode(t, "conntrack -L -p tcp"), onNode(t, "ss -Htan state time-wait")
	for _, p := range pods {
		entries, sockets = entries+countProbed(table, p), sockets+countProbed(timeWait, p)
	}
	t.Logf("%d probes hold %d conntrack entries and %d TIME_WAIT sockets", len(pods), entries, sockets)
	return entries, sockets
}

// expectOthersLeftAlone has others connect to destinations whose probes are steered.
func expectOthersLeftAlone(t *testing.T, server, client *pod) {
	onHost := livePod("on-host", "http")
	onHost.Spec.HostNetwork = true
	onHost.Spec.Containers[0].Args = append(onHost.Spec.Containers[0].Args, "tcp:8001=healthy")
	hooked := idleContainer("hooked")
	hooked.StartupProbe = kubeletProbe("tcp", 8001, 1, probeTimeout, int32(patience.Seconds()))
	hooked.LivenessProbe = kubeletProbe("tcp", 8001, 1, probeTimeout, threshold)
	// The kubelet finds no address for the hook of a hostNetwork pod by itself.
	hook := &corev1.HTTPGetAction{Host: server.Status.HostIP, Port: intstr.FromInt(8000), Path: "/hook"}
	hooked.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: hook}}
	onHost.Spec.Containers = append(onHost.Spec.Containers, hooked)
	start(t, onHost)
	awaitStarted(t, onHost)
	awaitSteering(t, onHost)

	ports := map[string]int{
		"a pod":             client.control(t, "/dial?to="+server.probed()),
		"a hostNetwork pod": onHost.control(t, "/dial?to="+server.probed()),
	}
	onHost.set(t, "tcp:8001=closed")
	eventually(t, func() error {
		if ports["the kubelet's hook"] = onHost.control(t, "/caller?path=/hook"); ports["the kubelet's hook"] == 0 {
			return errors.New("the kubelet has not called the preStop hook")
		}
		return nil
	})
	// The first was made before the shield was there.
	old := kubeletAPIPorts(t)
	onNode(t, fmt.Sprintf("ss -HtK sport = :%d dport = :6443", old[0]))
	eventually(t, func() error {
		for _, port := range kubeletAPIPorts(t) {
			if !slices.Contains(old, port) {
				ports["the kubelet's API client"] = port
				return nil
			}
		}
		return errors.New("the kubelet has no new connection to the API server")
	})
	for who, port := range ports {
		if lent(port) {
			t.Errorf("%s connected from the shield's port %d", who, port)
		}
	}
	eventually(t, func() error { return onHost.lastProbeWasSteered(t) })
}

func kubeletAPIPorts(t *testing.T) (ports []int) {
	t.Helper()
	listing := onNode(t, "ss -Htn --cgroup state established dport = :6443")
	for _, match := range regexp.MustCompile(`:(\d+) .*:6443 .*kubelet\.service`).FindAllStringSubmatch(listing, -1) {
		ports = append(ports, number(t, match[1]))
	}
	return ports
}

// lastProbeWasSteered asks the pod, which must have an HTTP probe.
func (p *pod) lastProbeWasSteered(t *testing.T) error {
	t.Helper()
	if port := p.control(t, "/caller?path=/"); !lent(port) {
		return fmt.Errorf("the last probe of %s came from port %d", p.Name, port)
	}
	return nil
}

func expectShieldToFollowKubelet(t *testing.T, healthy []*pod) {
	const identify = "stat -c %i " + kubeletCgroup
	restarts, old := restartsOf(t, healthy...), onNode(t, identify)
	onNode(t, "kill $(<"+kubeletCgroup+"/cgroup.procs)")
	eventually(t, func() error {
		if now := onNode(t, identify+" || true"); now == "" || now == old {
			return errors.New("the kubelet has no new cgroup")
		}
		return nil
	})
	awaitSteering(t, healthy...)
	eventually(t, func() error { return healthy[0].lastProbeWasSteered(t) })
	if attached := onNode(t, "bpftool cgroup show "+kubeletCgroup); !strings.Contains(attached, "connect") {
		t.Errorf("the kubelet's cgroup has no connect program:\n%s", attached)
	}
	if attached := onNode(t, "bpftool cgroup show /sys/fs/cgroup"); strings.Contains(attached, "connect") || strings.Contains(attached, "sock_ops") {
		t.Errorf("the root cgroup has programs:\n%s", attached)
	}
	if got := restartsOf(t, healthy...) - restarts; got > 0 {
		t.Errorf("%d restarts", got)
	}
}
