package health

import (
	"errors"
	"log/slog"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/internal/source/feed"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/probe"
)

func TestPodIsATroubleWhileItsProbesAreLeftOut(t *testing.T) {
	m, full := &Monitor{Gap: func() pods.Gap { return pods.Gap{} }}, true
	f := &feed.Feed{
		Record: func(*corev1.Pod, string, string, string) {}, Logger: slog.New(slog.DiscardHandler), Choice: pods.Choice{Namespaces: []string{"shop"}},
		Apply: m.NoteRefusals(func(_ string, specs []probe.Spec) error {
			if full && len(specs) > 0 {
				return errors.New("no room")
			}
			return nil
		}),
	}
	ready := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(80)}}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", ReadinessProbe: ready}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.1", PodIPs: []corev1.PodIP{{IP: "127.0.0.1"}}},
	}
	const leftOut = "The probes of 1 pod are left out: pod shop/web: no room"
	for _, step := range []struct {
		name    string
		full    bool
		current *corev1.Pod
		want    string
	}{
		{"refused", true, pod, leftOut},
		{"refused again", true, pod, leftOut},
		{"taken", false, pod, ""},
		{"refused anew", true, pod, leftOut},
		{"deleted", true, nil, ""},
	} {
		full = step.full
		f.PodChanged(pod, step.current)
		var got string
		for _, trouble := range m.Troubles() {
			got += trouble.Headline + ": " + trouble.Message
		}
		if got != step.want {
			t.Errorf("%s: got %q, want %q", step.name, got, step.want)
		}
	}
}

type faultyGates struct{ err error }

func (g *faultyGates) Declare(*corev1.Pod) ([]probe.Spec, string, error) { return nil, "", g.err }
func (*faultyGates) Refused(_ *corev1.Pod, err error) error              { return err }
func (*faultyGates) Forget(*corev1.Pod)                                  {}

func TestPodIsAWarningWhileItsDeclaredProbesAreInvalid(t *testing.T) {
	m, gates := &Monitor{Gap: func() pods.Gap { return pods.Gap{} }}, &faultyGates{}
	f := &feed.Feed{
		Record: func(*corev1.Pod, string, string, string) {}, Logger: slog.New(slog.DiscardHandler),
		Apply: func(string, []probe.Spec) error { return nil }, Gates: gates, Declared: m.NoteDeclared,
	}
	pod, typo := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"}}, errors.New("a typo")
	const invalid = string(conntrack.Warning) + ": The declared probes of 1 pod are invalid: pod shop/web: a typo"
	for i, step := range []struct {
		err     error
		current *corev1.Pod
		want    string
	}{{typo, pod, invalid}, {nil, pod, ""}, {typo, pod, invalid}, {typo, nil, ""}} {
		gates.err = step.err
		f.PodChanged(pod, step.current)
		var got string
		for _, trouble := range m.Troubles() {
			got += string(trouble.Severity) + ": " + trouble.Headline + ": " + trouble.Message
		}
		if got != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}
