// Package manifest finds the probes in Kubernetes objects.
package manifest

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/document"
	"github.com/nolinger/nolinger/probe"
)

// maxName is Kubernetes' own limit on the name of an object.
const maxName = 253

var (
	probeKeys     = []string{"startupProbe", "livenessProbe", "readinessProbe"}
	containerKeys = []string{"initContainers", "containers", "ephemeralContainers"}
	// workloads cannot do without a pod spec, so one that has none was cut short.
	workloads = []string{"Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"}
)

// Is reports whether a document means to be a Kubernetes object.
func Is(doc *document.Node) bool {
	return doc.Has("apiVersion") || doc.Has("kind") || doc.Get("items").Kind == document.List
}

// Read adds the probes of an object, or of a list of objects. Pods with no IP
// address are probed at host. An error means that reading must stop.
func Read(doc *document.Node, host string, found *source.Findings) error {
	if doc.Get("kind").Word() == "" {
		return found.Fail(doc.Line, document.Errorf(doc.Line, `the object has no "kind"; is the file complete?`))
	}
	return readObject(doc, host, found)
}

func readObject(n *document.Node, host string, found *source.Findings) error {
	if n.Kind != document.Map {
		return found.Fail(n.Line, document.Errorf(n.Line, "expected a Kubernetes object, found %v", n.Kind))
	}
	// An OpenShift Template keeps its list under "objects".
	for _, key := range []string{"items", "objects"} {
		if items := n.Get(key); items.Kind == document.List {
			return items.Each(func(item *document.Node) error { return readObject(item, host, found) })
		}
	}
	o := newObject(n, host, found)
	if len(o.id.Pod) > maxName || len(o.id.Namespace) > maxName {
		return found.Fail(n.Line, document.Errorf(n.Line, "the object's name or namespace is longer than %d characters", maxName))
	}
	if err := o.walk(n); err != nil {
		return err
	}
	kind := n.Get("kind").Word()
	builtIn := slices.Contains([]string{"", "v1", "apps/v1", "batch/v1"}, n.Get("apiVersion").Word())
	if o.containers == 0 && builtIn && slices.Contains(workloads, kind) {
		return found.Fail(n.Line, document.Errorf(n.Line, `%s %q has no "containers"; is the file complete?`, kind, o.id.Pod))
	}
	return nil
}

// object is one Kubernetes object while it is read.
type object struct {
	id         probe.Container
	address    string
	finished   bool
	containers int
	found      *source.Findings
}

func newObject(n *document.Node, host string, found *source.Findings) *object {
	meta, phase := n.Get("metadata"), n.Get("status", "phase").Word()
	o := &object{
		id: probe.Container{
			Namespace: cmp.Or(meta.Get("namespace").Word(), "default"),
			Pod:       cmp.Or(meta.Get("name").Word(), meta.Get("generateName").Word(), "unnamed"),
		},
		address: cmp.Or(n.Get("status", "podIP").Word(), host),
		found:   found,
	}
	// The items of a PodList may come without a kind.
	if strings.EqualFold(cmp.Or(n.Get("kind").Word(), "Pod"), "Pod") {
		o.id.PodUID = meta.Get("uid").Word()
		o.finished = strings.EqualFold(phase, "Succeeded") || strings.EqualFold(phase, "Failed")
	}
	return o
}

// walk finds pod specs by their shape, which covers custom resources too.
func (o *object) walk(n *document.Node) error {
	for _, f := range n.Fields {
		var err error
		switch {
		case f.Key == "status" || f.Key == "metadata" || f.Key == "openAPIV3Schema":
		case slices.Contains(containerKeys, f.Key) && f.Value.Kind == document.List:
			err = f.Value.Each(func(c *document.Node) error { return o.readContainer(c, f.Key) })
		case slices.Contains(probeKeys, f.Key) && hasAction(f.Value):
			o.found.Warn(f.Errorf("ignored, since it is not on an item of containers or initContainers"))
		default:
			err = o.walk(f.Value)
		}
		if err != nil {
			return err
		}
	}
	return n.Each(o.walk)
}

func hasAction(n *document.Node) bool {
	return n.Has("httpGet") || n.Has("tcpSocket") || n.Has("grpc") || n.Has("exec")
}

func (o *object) readContainer(c *document.Node, list string) error {
	o.containers++
	id := o.id
	id.Name = cmp.Or(c.Get("name").Word(), "unnamed")
	if len(id.Name) > maxName {
		return o.found.Fail(c.Line, document.Errorf(c.Line, "the container's name is longer than %d characters", maxName))
	}
	target := Target{Container: &id, Address: o.address, Ports: containerPorts(c)}
	mayProbe := list == "containers" || list == "initContainers" && strings.EqualFold(c.Get("restartPolicy").Word(), "Always")
	var seen []string
	for _, f := range c.Fields {
		var spec probe.Spec
		var err error
		switch meant := document.Nearest(f.Key, probeKeys); {
		case meant == "" || f.Value.Kind == document.Null:
			continue
		case meant != f.Key:
			err = document.Errorf(f.Line, "unknown field %q in container %q; did you mean %q?", f.Key, id.Name, meant)
		case slices.Contains(seen, f.Key):
			err = f.Errorf("given twice in container %q", id.Name)
		case !mayProbe:
			err = f.Errorf("allowed only on containers, and on initContainers with restartPolicy: Always")
		default:
			seen = append(seen, f.Key)
			spec, err = o.readProbe(f, target)
		}
		if err != nil {
			err = o.found.Fail(f.Line, Locate(f, err))
		} else {
			err = o.found.Add(spec, source.Origin{Line: f.Line})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *object) readProbe(f document.Field, target Target) (probe.Spec, error) {
	var p corev1.Probe
	if err := f.Fields(ProbeFields, func(f document.Field) error { return DecodeField(&p, f) }); err != nil {
		return probe.Spec{}, err
	}
	spec, err := Spec(&p, probe.Kind(strings.TrimSuffix(f.Key, "Probe")), target)
	if o.finished {
		spec.Inactive = "the pod has finished, and its address may be another's by now"
	}
	return spec, err
}

func containerPorts(c *document.Node) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	// Only a document's main list can fail to be visited.
	_ = c.Get("ports").Each(func(n *document.Node) error {
		// A bad number stays 0, and is reported if a probe refers to it.
		number, _ := document.Field{Value: n.Get("containerPort")}.Count()
		ports = append(ports, corev1.ContainerPort{Name: n.Get("name").Word(), ContainerPort: number})
		return nil
	})
	return ports
}
