package manifest

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/document"
)

// TakenForPatch is the error for a probe that lacks what the object to be patched may have.
const TakenForPatch = "this looks like a patch, since the container has no image and its probe is not complete; " +
	"build it first, as in: kustomize build DIRECTORY | nolinger validate -f -"

// partialError is a fault that is none if an operator or a patch's base gives what is missing.
type partialError struct{ error }

func (e partialError) Unwrap() error { return e.error }

// isCustom reports whether an object is of a kind that Kubernetes itself does not define.
func isCustom(object *document.Node) bool {
	group, _, _ := strings.Cut(object.Get("apiVersion").Word(), "/")
	return strings.Contains(group, ".")
}

// IsWorkload reports whether doc is of a built-in kind that has a pod spec.
func IsWorkload(doc *document.Node) bool {
	return !isCustom(doc) && slices.Contains(workloads, doc.Get("kind").Word())
}

// IsFragment reports whether a workload lacks what every whole one has, as a patch does.
func IsFragment(doc *document.Node) bool {
	kind, spec := doc.Get("kind").Word(), doc.Get("spec")
	if kind == "CronJob" {
		spec = spec.Get("jobTemplate", "spec")
	}
	if kind != "Pod" {
		if doc.Get("apiVersion").Word() == "apps/v1" && !spec.Has("selector") {
			return true
		}
		spec = spec.Get("template", "spec")
	}
	images := collect(spec.Get("containers"), func(c *document.Node) bool { return c.Has("image") })
	return len(images) == 0 || slices.Contains(images, false)
}

// excuse deals with a fault in the probe f of container c that may be no mistake,
// and gives what is left of it.
func (o *object) excuse(c *document.Node, f document.Field, fault error) error {
	_, partial := errors.AsType[partialError](fault)
	operatorsOwn := slices.ContainsFunc(f.Value.Fields, func(f document.Field) bool { return document.Nearest(f.Key, ProbeFields) == "" })
	switch {
	case o.custom && (partial || operatorsOwn || !c.Has("image")):
		o.found.Warn(f.Errorf("passed over, as its operator may complete it (%s); to read it whole, give the running pods", Locate(f, fault).Message))
		return nil
	case partial && o.templated && !c.Has("image"):
		return document.Errorf(f.Line, TakenForPatch)
	}
	return fault
}

// warnOfLoopback tells of a host that its author probably took for the container.
func (o *object) warnOfLoopback(f document.Field, p *corev1.Probe) {
	var host string
	if p.HTTPGet != nil {
		host = p.HTTPGet.Host
	} else if p.TCPSocket != nil {
		host = p.TCPSocket.Host
	}
	ip, _ := netip.ParseAddr(Unbracket(host))
	ip = ip.Unmap()
	if !o.hostNetwork && (ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")) {
		o.found.Warn(f.Errorf("host %q is the node and not the container, since the pod has no hostNetwork; leave host out to probe the pod", host))
	}
}
