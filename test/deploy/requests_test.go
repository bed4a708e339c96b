package deploy

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/kube/events"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/internal/testlab"
)

func (c cluster) addPod(t *testing.T, node, name, annotations string) {
	t.Helper()
	c.Kubectl(t, fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {%s}}, spec: {nodeName: %s, containers: [{name: app, image: app}]}}",
		name, annotations, node), "create", "--filename=-")
}

func (c cluster) watch(t *testing.T, node string) *pods.Watcher {
	t.Helper()
	watcher := pods.NewWatcher(newClient(t, c.Kubeconfig), node)
	go watcher.Run(t.Context())
	testlab.Eventually(t, "the first list", watcher.Synced)
	return watcher
}

func (c cluster) testWatch(t *testing.T) {
	address, admin := netip.MustParseAddr("192.0.2.7"), newClient(t, c.Kubeconfig)
	report := func(pod, phase string) {
		t.Helper()
		if err := write(t, admin, "namespaces/default/pods/"+pod+"/status", fmt.Sprintf(`{"status": {"phase": %q, "podIP": %q}}`, phase, address)); err != nil {
			t.Fatal(err)
		}
	}
	c.addPod(t, "jobs", "rejected", "")
	c.addPod(t, "jobs", "job", "")
	report("rejected", "Failed")
	report("job", "Running")
	watcher := c.watch(t, "jobs")
	if all, holder := watcher.Pods(), watcher.ByAddress(address); len(all) != 1 || holder.Name != "job" {
		t.Fatalf("want only the running pod, got %v", all)
	}
	report("job", "Succeeded")
	testlab.Eventually(t, "the finished pod to be dropped", func() bool { return len(watcher.Pods()) == 0 })
}

func (c cluster) testEvents(t *testing.T) {
	// The longest names there are, and one whose cut for the Event's name ends in a dot.
	node, long := strings.Repeat("n", 253), strings.Repeat("p", 199)+"."+strings.Repeat("p", 53)
	c.addPod(t, node, long, "")
	c.addPod(t, node, "static", corev1.MirrorPodAnnotationKey+": "+strings.Repeat("ab", 16))
	recorder := events.NewRecorder(newClient(t, c.Kubeconfig), node, slog.Default())
	go recorder.Run(t.Context())
	for _, pod := range c.watch(t, node).Pods() {
		recorder.Pod(pod, corev1.EventTypeWarning, "Odd", "begins\xff\x1b"+strings.Repeat("é", 2000))
	}
	for _, name := range []string{long, "static"} {
		testlab.Eventually(t, "kubectl describe to show the Event of "+name, func() bool {
			return strings.Contains(c.Kubectl(t, "", "describe", "pod", name), "begins??éé")
		})
	}
}
