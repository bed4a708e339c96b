// Package gate keeps the daemon's probes in step with the node's pods, and
// carries the results of declared probes to each pod's readiness gate.
package gate

import (
	"log/slog"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/probe"
)

// A Recorder writes Events, and never blocks.
type Recorder interface {
	Pod(pod *corev1.Pod, eventType, reason, message string)
}

// Options configure a [Controller].
type Options struct {
	Client   *rest.RESTClient
	Daemon   *daemon.Daemon
	Recorder Recorder
	Logger   *slog.Logger
	// Choice and AllAddresses are about the pods' own probes.
	Choice       pods.Choice
	AllAddresses bool
	// Gates turns on declared probes and the writing of conditions.
	Gates bool
}

// A Controller follows pods through [Controller.PodChanged], and writes their gates in [Controller.Run].
type Controller struct {
	Options
	queue workqueue.TypedRateLimitingInterface[types.UID]

	// mu is held across each Apply, so that the daemon's states are always about the containers in pods.
	mu   sync.Mutex
	pods map[types.UID]*tracked
}

// tracked is a pod that has not finished.
type tracked struct {
	pod *corev1.Pod
	// declared are the probes from annotation, which is the last valid one.
	declared   []probe.Spec
	annotation string
	// warned is the last message of each reason.
	warned map[string]string

	// condition is nil if the pod has none. It is as of version, which our own write may put ahead of the watch.
	condition *corev1.PodCondition
	version   string
	openings  flowcontrol.PassiveRateLimiter
}

// New returns a controller, which must then be run.
func New(options Options) *Controller {
	return &Controller{
		Options: options,
		queue:   workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](firstRetry, lastRetry)),
		pods:    make(map[types.UID]*tracked),
	}
}

// PodChanged is a handler for [pods.Watcher.OnChange].
func (c *Controller) PodChanged(old, current *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case current == nil:
		c.forget(old)
	case pods.Finished(current):
		c.forget(current)
	default:
		c.follow(current)
	}
}

func (c *Controller) forget(pod *corev1.Pod) {
	delete(c.pods, pod.UID)
	c.apply(pod, nil)
}

func (c *Controller) follow(pod *corev1.Pod) {
	t := c.pods[pod.UID]
	if t == nil {
		t = &tracked{openings: flowcontrol.NewTokenBucketPassiveRateLimiter(openingsPerSecond, openingsBurst)}
		c.pods[pod.UID] = t
	}
	t.pod = pod
	t.observe(conditionOf(pod), pod.ResourceVersion)
	specs, faults := c.ownSpecs(pod)
	if c.Gates {
		if err := t.declare(); err != nil {
			faults = slices.Insert(faults, 0, err)
		}
		c.warn(t, reasonNoBackstop, t.missingBackstop())
	}
	c.warn(t, reasonInvalid, summarize(faults))
	c.apply(pod, slices.Concat(specs, t.declared))
	if c.Gates && gated(pod) {
		c.queue.Add(pod.UID)
	}
}

func (c *Controller) ownSpecs(pod *corev1.Pod) (specs []probe.Spec, faults []error) {
	chosen, err := c.Choice.Includes(pod)
	if chosen {
		specs, faults = pods.ChosenSpecs(pod, c.AllAddresses)
	}
	if err != nil {
		faults = slices.Insert(faults, 0, err)
	}
	return specs, faults
}

func (c *Controller) apply(pod *corev1.Pod, specs []probe.Spec) {
	if err := c.Daemon.Apply("pod/"+string(pod.UID), specs); err != nil {
		c.Logger.Error("some probes were left out", "pod", name(pod), "error", err)
	}
}

func (c *Controller) warn(t *tracked, reason, message string) {
	if t.warned[reason] == message {
		return
	}
	if t.warned == nil {
		t.warned = make(map[string]string)
	}
	if t.warned[reason] = message; message != "" {
		c.Logger.Warn("problem in a pod", "pod", name(t.pod), "reason", reason, "problem", message)
		c.Recorder.Pod(t.pod, corev1.EventTypeWarning, reason, message)
	}
}

func name(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
