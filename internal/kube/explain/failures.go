package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/probe"
)

const exitKilled, exitTerminated = 137, 143

// A failure is a change in a container's status that a failed probe would bring.
type failure struct {
	pod       *corev1.Pod
	container string
	kind      probe.Kind
	// at is when the change was seen, or when the old container ended.
	at time.Time
	// exitCode and restarts are for a restart.
	exitCode, restarts int32
	// started is when the container started, and replaced when the next one did. Either may be zero.
	started, replaced time.Time
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// failures compares two versions of a pod, so what happened before the first is never one.
func failures(old, current *corev1.Pod, now time.Time) (found []failure) {
	if old == nil || current == nil || current.DeletionTimestamp != nil {
		return nil
	}
	before := statuses(old)
	for _, is := range statuses(current) {
		i := slices.IndexFunc(before, func(was corev1.ContainerStatus) bool { return was.Name == is.Name })
		if i < 0 {
			continue
		}
		f, was, ended := failure{pod: current, container: is.Name, at: now}, before[i], is.LastTerminationState.Terminated
		switch {
		case is.RestartCount > was.RestartCount && ended != nil && ended.Reason != "OOMKilled":
			f.kind, f.exitCode, f.restarts = probe.Liveness, ended.ExitCode, is.RestartCount
			if was.State.Running != nil && was.Started != nil && !*was.Started {
				f.kind = probe.Startup
			}
			if !ended.FinishedAt.IsZero() {
				f.at = ended.FinishedAt.Time
			}
			if f.started = ended.StartedAt.Time; is.State.Running != nil {
				f.replaced = is.State.Running.StartedAt.Time
			}
		case was.Ready && !is.Ready && is.State.Running != nil && is.ContainerID == was.ContainerID:
			f.kind, f.started = probe.Readiness, is.State.Running.StartedAt.Time
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

func (f *failure) restart() bool { return f.kind != probe.Readiness }

// signalled tells that the container ended by SIGKILL or SIGTERM, or cleanly, as one that the kubelet stops does.
func (f *failure) signalled() bool {
	return f.exitCode == exitKilled || f.exitCode == exitTerminated || f.exitCode == 0
}

// grace is how long the kubelet lets the container take to end after the probe has failed.
func (f *failure) grace() time.Duration {
	if !f.restart() {
		return 0
	}
	var own *int64
	for _, c := range slices.Concat(f.pod.Spec.InitContainers, f.pod.Spec.Containers) {
		defined := c.LivenessProbe
		if f.kind == probe.Startup {
			defined = c.StartupProbe
		}
		if c.Name == f.container && defined != nil {
			own = defined.TerminationGracePeriodSeconds
		}
	}
	const year = 365 * 24 * 3600 // More could overflow.
	given := cmp.Or(own, f.pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(min(*given, year)) * time.Second
}

// began is the earliest that the first of the failed runs can have been.
func (f *failure) began(spec *probe.Spec) time.Time {
	const statusDelay = 10 * time.Second
	began := f.at.Add(-runsTake(spec.FailureThreshold, max(spec.Period, spec.Timeout)) - statusDelay - f.grace())
	if began.Before(f.started) {
		return f.started
	}
	return began
}

// decidedBy is the latest that the kubelet can have failed the probe.
func (f *failure) decidedBy() time.Time {
	if !f.restart() {
		return f.at
	}
	latest := f.at.Add(time.Second) // A status gives whole seconds.
	if f.exitCode == exitKilled {
		latest = latest.Add(-f.grace()) // The kubelet sends SIGKILL only when the grace period is over.
	}
	if !f.replaced.IsZero() && f.replaced.Before(latest) {
		return f.replaced
	}
	return latest
}

// runsTake is the time of so many runs, up to an hour.
func runsTake(runs int, each time.Duration) time.Duration {
	return seconds(min(float64(runs)*each.Seconds(), time.Hour.Seconds()))
}

// sharing returns the pod's other probes that go to the destination of spec while it runs.
func (f *failure) sharing(spec *probe.Spec) []probe.Spec {
	specs, _ := pods.OwnSpecs(f.pod, false) // the kubelet cannot run a probe that cannot be read
	return slices.DeleteFunc(specs, func(other probe.Spec) bool {
		// A container's startup probe never runs beside its other two.
		apart := other.Container.Name == f.container && (other.Kind == probe.Startup || f.kind == probe.Startup)
		return apart || other.Name == spec.Name || other.Address() != spec.Address()
	})
}

func (f *failure) String() string {
	at := f.at.UTC().Format(time.TimeOnly)
	if f.restart() {
		return fmt.Sprintf("Container %s ended at %s UTC with exit code %d (restart %d); its status does not say whether its %s probe was the cause.",
			f.container, at, f.exitCode, f.restarts, f.kind)
	}
	return fmt.Sprintf("Container %s turned unready at %s UTC while running, as it does when the kubelet's readiness probe fails.", f.container, at)
}
