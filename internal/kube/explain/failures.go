package explain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/probe"
)

// A failure is a change in a container's status that a failed probe would bring.
type failure struct {
	pod       *corev1.Pod
	container string
	kind      probe.Kind
	// at is when the change was seen, or when the old container ended.
	at time.Time
	// exitCode and restarts are for a restart.
	exitCode, restarts int32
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
		case was.Ready && !is.Ready && is.State.Running != nil && is.ContainerID == was.ContainerID:
			f.kind = probe.Readiness
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

func (f *failure) restart() bool { return f.kind != probe.Readiness }

// signalled tells that the container ended by SIGKILL or SIGTERM, or cleanly, as one that the kubelet stops does.
func (f *failure) signalled() bool { return f.exitCode == 137 || f.exitCode == 143 || f.exitCode == 0 }

// began is the earliest that the first of the failed runs can have been.
func (f *failure) began(spec *probe.Spec) time.Time {
	const statusDelay, gracePeriod = 10 * time.Second, 30 * time.Second
	runs := min(float64(spec.FailureThreshold)*max(spec.Period, spec.Timeout).Seconds(), time.Hour.Seconds())
	span := time.Duration(runs)*time.Second + statusDelay
	if f.restart() {
		span += gracePeriod
	}
	return f.at.Add(-span)
}

func (f *failure) String() string {
	at := f.at.UTC().Format(time.TimeOnly)
	if f.restart() {
		return fmt.Sprintf("Container %s ended at %s UTC with exit code %d (restart %d); its status does not say whether its %s probe was the cause.",
			f.container, at, f.exitCode, f.restarts, f.kind)
	}
	return fmt.Sprintf("Container %s turned unready at %s UTC while running, as it does when the kubelet's readiness probe fails.", f.container, at)
}
