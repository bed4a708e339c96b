//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// stage is what a port does, and what must follow from it.
type stage struct {
	mode   string
	ready  bool
	reason string
}

// subject is a container whose probes aim at one port, which goes through two stages.
type subject struct {
	name, protocol string
	port           int
	slow           bool
	stages         [2]stage
}

func (s subject) setting(stage int) string {
	return fmt.Sprintf("%s:%d=%s", s.protocol, s.port, s.stages[stage].mode)
}

// Those that fail pass first, since both probers call a container unready before they have probed it.
func subjects() (all []subject) {
	healthy := stage{"healthy", true, "ok"}
	for _, p := range []struct{ protocol, failing, hanging string }{
		{"http", "http_status", "response_timeout"},
		{"tcp", "refused", "connect_timeout"},
		{"grpc", "grpc_status", "response_timeout"},
	} {
		add := func(name string, first, second stage) {
			all = append(all, subject{p.protocol + "-" + name, p.protocol, 8000 + len(all), name == "slow", [2]stage{first, second}})
		}
		add("healthy", healthy, healthy)
		add("failing", healthy, stage{"failing", false, p.failing})
		add("hanging", healthy, stage{"hanging", false, p.hanging})
		add("slow", stage{"closed", false, "refused"}, healthy)
	}
	return all
}

func TestStatesAgreeWithTheKubelet(t *testing.T) {
	p := newPod("agreement")
	p.Annotations["nolinger.io/probe"] = "true"
	for _, s := range subjects() {
		c := idleContainer(s.name)
		c.ReadinessProbe = kubeletProbe(s.protocol, s.port, 3, 2, 2)
		if s.slow {
			c.StartupProbe = kubeletProbe(s.protocol, s.port, 3, 2, 1000)
		}
		p.Spec.Containers = append(p.Spec.Containers, c)
		p.Spec.Containers[0].Args = append(p.Spec.Containers[0].Args, s.setting(0))
	}
	start(t, p)
	awaitAgreement(t, p, 0)
	for _, s := range subjects() {
		p.set(t, s.setting(1))
	}
	awaitAgreement(t, p, 1)
}

func awaitAgreement(t *testing.T, p *pod, stage int) {
	t.Helper()
	eventually(t, func() error {
		p.refresh(t)
		probes, err := listProbes(p.fullName() + "/")
		for _, s := range subjects() {
			stem := p.fullName() + "/" + s.name
			i := slices.IndexFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == s.name })
			if wrong := s.check(s.stages[stage], p.Status.ContainerStatuses[i], probes[stem+"/readiness"], probes[stem+"/startup"]); wrong != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", s.setting(stage), wrong))
			}
		}
		return err
	})
}

func (s subject) check(want stage, kubelet corev1.ContainerStatus, readiness, startup probeStatus) error {
	starting := s.slow && !want.ready
	deciding := readiness
	if starting {
		deciding = startup
	}
	started := kubelet.Started != nil && *kubelet.Started
	switch {
	case kubelet.State.Running == nil || kubelet.Ready != want.ready || started == starting:
		return fmt.Errorf("the kubelet has %s", kubelet.String())
	case (readiness.State == "success") != kubelet.Ready, s.slow && (startup.State == "success") != started:
		return fmt.Errorf("the kubelet has ready %t and started %t, nolinger %+v and %+v", kubelet.Ready, started, readiness, startup)
	case deciding.Last.Reason != want.reason, !starting && !want.ready && readiness.State != "failure":
		return fmt.Errorf("want the reason %s in %+v", want.reason, deciding)
	case starting && readiness.runs() > 0:
		return fmt.Errorf("readiness was probed before startup passed: %+v", readiness)
	}
	return nil
}
