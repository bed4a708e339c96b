//go:build e2e

package e2e

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestGate(t *testing.T) {
	const probes = "[{httpGet: {port: 8000}, period: 500ms, timeout: 30s, failureThreshold: 3}]"
	up, down := newPod("up", "http:8000=failing").gated(probes), newPod("down", "http:8000=healthy").gated(probes)
	start(t, up, down)

	// The kubelet is content with both, so only the gate sets them apart.
	up.await(t, corev1.ConditionTrue, corev1.ContainersReady)
	up.awaitRuns(t, 3)
	if up.refresh(t); condition(&up.Pod, corev1.PodReady) != corev1.ConditionFalse {
		t.Fatal("a pod that never passed is Ready")
	}
	down.await(t, corev1.ConditionTrue, gate, corev1.PodReady)

	up.set(t, "http:8000=healthy")
	down.set(t, "http:8000=failing")
	up.await(t, corev1.ConditionTrue, gate, corev1.PodReady)
	down.await(t, corev1.ConditionFalse, gate, corev1.PodReady)

	restartDaemon(t)
	up.awaitRuns(t, 5)
	down.awaitRuns(t, 5)
	expectNoFlip(t, up)
	expectNoFlip(t, down)

	up.set(t, "http:8000=failing")
	down.set(t, "http:8000=healthy")
	up.await(t, corev1.ConditionFalse, gate, corev1.PodReady)
	down.await(t, corev1.ConditionTrue, gate, corev1.PodReady)
}

// expectNoFlip reads the pod's history from the version that p holds to a mark that it makes now.
func expectNoFlip(t *testing.T, p *pod) {
	t.Helper()
	run(t, "kubectl", "label", "pod", p.Name, "mark=now")
	p.follow(t, func(version *corev1.Pod) bool {
		for _, kind := range []corev1.PodConditionType{gate, corev1.PodReady} {
			if got, want := condition(version, kind), condition(&p.Pod, kind); got != want {
				t.Errorf("%s of %s went from %q to %q", kind, p.Name, want, got)
			}
		}
		return version.Labels["mark"] == ""
	})
}

// BenchmarkLeavingReady times two pods in turn, on this process's clock, from
// the request that breaks each until the API server reports it unready.
func BenchmarkLeavingReady(b *testing.B) {
	const rounds = 9
	gated := newPod("gated", "http:8000=healthy").gated("[{httpGet: {port: 8000}, period: 100ms, timeout: 1s, failureThreshold: 3}]")
	plain := newPod("plain", "http:8000=healthy")
	plain.Spec.Containers[0].ReadinessProbe = kubeletProbe("http", 8000, 1, 1, 3)
	start(b, gated, plain)

	phases := rand.New(rand.NewPCG(1, 1))
	times := map[*pod][]time.Duration{}
	for range rounds {
		for _, p := range []*pod{gated, plain} {
			p.await(b, corev1.ConditionTrue, corev1.PodReady)
			// Or each failure would begin at the same point of the period.
			time.Sleep(time.Second + time.Duration(phases.Int64N(int64(time.Second))))
			times[p] = append(times[p], timeToUnready(b, p))
			p.set(b, "http:8000=healthy")
		}
	}
	slices.Sort(times[gated])
	slices.Sort(times[plain])
	b.Logf("nolinger: %v\nkubelet: %v", times[gated], times[plain])
	ours, theirs := times[gated][rounds/2].Seconds(), times[plain][rounds/2].Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "nolinger-s")
	b.ReportMetric(theirs, "kubelet-s")
	b.ReportMetric(theirs/ours, "times-as-fast")
	if theirs < 2*ours {
		b.Errorf("a median of %.2f s is not half of the kubelet's %.2f s", ours, theirs)
	}
}

func timeToUnready(b *testing.B, p *pod) time.Duration {
	p.await(b, corev1.ConditionTrue, corev1.PodReady)
	began := time.Now()
	p.set(b, "http:8000=failing")
	p.follow(b, func(version *corev1.Pod) bool { return condition(version, corev1.PodReady) == corev1.ConditionTrue })
	return time.Since(began).Round(time.Millisecond)
}
