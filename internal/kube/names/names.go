// Package names adds what Kubernetes knows to the node document: pods' names,
// and what the kubelet's probes of them cost.
package names

import (
	"cmp"
	"net/netip"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/internal/source/pods"
)

// maxDeparted is how many deleted or finished pods are still named, as their sockets and incidents outlive them.
const maxDeparted = 256

// A Namer is safe for concurrent use.
type Namer struct {
	pods *pods.Watcher

	mu       sync.Mutex
	departed [maxDeparted]struct{ uid, name string }
	next     int
}

// New returns a namer, which must be told of changes with [Namer.PodChanged].
func New(watcher *pods.Watcher) *Namer { return &Namer{pods: watcher} }

// PodChanged remembers the name of a deleted pod.
func (n *Namer) PodChanged(old, current *corev1.Pod) {
	if current != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.departed[n.next].uid, n.departed[n.next].name = string(pods.KubeletUID(old)), nameOf(old)
	n.next = (n.next + 1) % maxDeparted
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (n *Namer) byUID(present []*corev1.Pod) map[string]string {
	names := make(map[string]string, len(present))
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, pod := range n.departed {
		if pod.uid != "" {
			names[pod.uid] = pod.name
		}
	}
	for _, pod := range present {
		names[string(pods.KubeletUID(pod))] = nameOf(pod)
	}
	return names
}

func (n *Namer) at(address netip.AddrPort) string {
	if pod := n.pods.ByAddress(address.Addr()); pod != nil {
		return nameOf(pod)
	}
	return ""
}

// Describe fills node in, and returns it.
func (n *Namer) Describe(node conntrack.Snapshot) conntrack.Snapshot {
	present := n.pods.Pods()
	node.PodNames, node.KubeletProbes = n.byUID(present), probeCosts(present)
	for i := range node.Ports.Destinations {
		node.Ports.Destinations[i].Pod = n.at(node.Ports.Destinations[i].Address)
	}
	consumers := [][]conntrack.Consumer{node.Consumers}
	for _, namespace := range node.Namespaces {
		consumers = append(consumers, namespace.Consumers)
		for i := range namespace.Destinations {
			namespace.Destinations[i].Pod = n.at(namespace.Destinations[i].Address)
		}
	}
	for _, list := range consumers {
		for i := range list {
			nameConsumer(&list[i], &node)
		}
	}
	return node
}

func nameConsumer(c *conntrack.Consumer, node *conntrack.Snapshot) {
	if c.Pod == "" {
		return
	}
	c.PodUID, c.Pod = c.Pod, cmp.Or(node.PodNames[c.Pod], c.Pod)
	for i := range node.Findings {
		node.Findings[i].Message = strings.ReplaceAll(node.Findings[i].Message, "pod "+c.PodUID, "pod "+c.Pod)
	}
}
