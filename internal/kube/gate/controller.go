// Package gate keeps the daemon's probes in step with the node's pods, and
// carries the results of declared probes to each pod's readiness gate.
package gate

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/probe"
)

// offerPeriod is how often probes that the daemon refused are offered again.
const offerPeriod = 10 * time.Second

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

// tracked is a pod of the node.
type tracked struct {
	pod *corev1.Pod
	// declared are the probes from annotation, which is the last valid one.
	declared   []probe.Spec
	annotation string
	// warned is the last message of each reason.
	warned map[string]string
	// retrying tells that the daemon refused the probes, and that a timer will offer them again.
	retrying bool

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
	if current != nil {
		c.follow(current)
		return
	}
	delete(c.pods, old.UID)
	c.withdraw(old)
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
	c.apply(t, slices.Concat(specs, t.declared))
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

// apply runs all of a pod's probes or none. What a refusal leaves running would no
// longer follow the pod's address and containers.
func (c *Controller) apply(t *tracked, specs []probe.Spec) {
	err := c.Daemon.Apply(source(t.pod), specs)
	if err == nil {
		c.warn(t, reasonLeftOut, "")
		return
	}
	c.withdraw(t.pod)
	t.declared = nil
	if t.warned[reasonLeftOut] == "" { // once, though the error's figures change
		err = fmt.Errorf("none of the pod's probes run, and they are tried again every %v: %w", offerPeriod, err)
		if c.Gates {
			err = t.withoutProbes(err)
		}
		c.warn(t, reasonLeftOut, err.Error())
	}
	if !t.retrying {
		t.retrying = true
		time.AfterFunc(offerPeriod, func() { c.offerAgain(t) })
	}
}

func (c *Controller) offerAgain(t *tracked) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.retrying = false
	if c.pods[t.pod.UID] == t && !c.queue.ShuttingDown() {
		c.follow(t.pod)
	}
}

func (c *Controller) withdraw(pod *corev1.Pod) {
	_ = c.Daemon.Apply(source(pod), nil) // An empty list has nothing to refuse.
}

func source(pod *corev1.Pod) string { return "pod/" + string(pod.UID) }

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
