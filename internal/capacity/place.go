package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/nolinger/nolinger/internal/node"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/probe"
)

// Placement counts what the files hold, by how it was placed. Pods without a lasting network probe are in none.
type Placement struct {
	// OnNodes and Unplaced are the pods and replicas with a node and without.
	OnNodes    int `json:"pods_on_nodes"`
	Unplaced   int `json:"pods_without_node"`
	DaemonSets int `json:"daemon_sets"`
	// Idle is the pods and workloads that have ended, are suspended or have no replicas.
	Idle int `json:"idle"`
	// Uncounted is the workloads whose number of replicas cannot be read.
	Uncounted int `json:"replicas_unknown"`
	// Loose is the probes that belong to no pod.
	Loose int `json:"probes_without_pod"`
}

// LooseOnly reports that the files hold probes and no pods.
func (p Placement) LooseOnly() bool { return p.Loose > 0 && p.OnNodes+p.Unplaced+p.DaemonSets == 0 }

// A member is some copies of a pod on a node. Its pod is nil for the probes that belong to none.
type member struct {
	pod       *source.Pod
	specs     []*probe.Spec
	id, count int
	// rate is one copy's runs a second.
	rate float64
}

type cluster struct {
	Placement
	byNode            map[string][]member
	unplaced, daemons []member
	loose             member
	// idle is the probes of the pods that make no load.
	idle int
	// scalable is set if there is a pod that a node could have more of.
	scalable bool
}

func newCluster(specs []probe.Spec, pods map[*probe.Container]*source.Pod) *cluster {
	members, index := []member{{count: 1}}, map[*source.Pod]int{nil: 0}
	for i := range specs {
		spec, pod := &specs[i], pods[specs[i].Container]
		if _, known := index[pod]; !known {
			index[pod] = len(members)
			members = append(members, member{pod: pod, id: len(members), count: pod.Replicas})
		}
		m := &members[index[pod]]
		if m.specs = append(m.specs, spec); node.Lasts(spec) {
			m.rate += spec.Rate()
		}
	}
	c := &cluster{byNode: map[string][]member{}, loose: members[0]}
	c.Loose = len(c.loose.specs)
	discountListed(members[1:])
	for _, m := range members[1:] {
		c.add(m)
	}
	return c
}

// discountListed keeps a workload from counting again for the pods, or ReplicaSets and Jobs, that are listed with it.
func discountListed(members []member) {
	pods, workloads := map[string]int{}, map[string]int{}
	for _, m := range members {
		for _, owner := range m.pod.Owners {
			if m.pod.Template {
				workloads[owner] += m.count
			} else {
				pods[owner] += m.count
			}
		}
	}
	for i := range members {
		if m := &members[i]; m.pod.Template && !m.pod.Daemon {
			id := m.pod.Object
			listed := min(m.count, max(pods[id], workloads[id]))
			// An object may have several pod specs, and a listed pod stands for only one.
			m.count, pods[id], workloads[id] = m.count-listed, pods[id]-listed, workloads[id]-listed
		}
	}
}

func (c *cluster) add(m member) {
	c.scalable = c.scalable || m.count > 0 && !m.pod.Daemon
	switch {
	case m.pod.Replicas == 0:
		c.Idle++
		c.idle += len(m.specs)
		return
	case m.count == 0:
		return
	case m.rate == 0:
		c.idle += len(m.specs)
		return
	case m.pod.Node != "":
		c.OnNodes += m.count
		c.byNode[m.pod.Node] = append(c.byNode[m.pod.Node], m)
	case m.pod.Daemon && m.pod.Template:
		c.DaemonSets++
		c.daemons = append(c.daemons, m)
	default:
		c.Unplaced += m.count
		c.unplaced = append(c.unplaced, m)
	}
	if m.pod.Uncounted {
		c.Uncounted++
	}
}

// place gives at least one node, the fullest first.
func (c *cluster) place(a Assumptions) (nodes []Node) {
	if c.LooseOnly() && a.PodsPerNode > 0 {
		c.loose.pod, c.loose.id, c.loose.count = &source.Pod{}, 1, a.PodsPerNode
		return []Node{newNode("", []member{c.loose}, a)}
	}
	build := func(name string, own []member) {
		nodes = append(nodes, newNode(name, append(scale(c.withDaemons(own), a.PodsPerNode), c.loose), a))
	}
	for _, name := range slices.Sorted(maps.Keys(c.byNode)) {
		build(name, c.byNode[name])
	}
	if len(nodes) == 0 || a.PodsPerNode > 0 && len(c.unplaced) > 0 {
		build("", c.unplaced)
	} else if len(c.unplaced) > 0 {
		sortNodes(nodes)
		nodes[0] = newNode(nodes[0].Node, slices.Concat(nodes[0].members, c.unplaced), a)
	}
	sortNodes(nodes)
	return nodes
}

// withDaemons adds a pod of each DaemonSet that has none among own.
func (c *cluster) withDaemons(own []member) []member {
	all := slices.Clone(own)
	for _, daemon := range c.daemons {
		if !slices.ContainsFunc(own, func(m member) bool { return slices.Contains(m.pod.Owners, daemon.pod.Object) }) {
			all = append(all, daemon)
		}
	}
	return all
}

// scale brings a node to a number of pods, unless that is 0. A DaemonSet's pod stays
// one, the others keep their proportions, and rounding favours the busiest.
func scale(members []member, pods int) []member {
	if pods == 0 {
		return members
	}
	var total, seen, given float64
	for _, m := range members {
		if m.pod.Daemon {
			pods = max(0, pods-m.count)
		} else {
			total += float64(m.count)
		}
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(b.rate, a.rate) })
	for i := range members {
		if m := &members[i]; !m.pod.Daemon {
			seen += float64(m.count)
			due := min(math.Ceil(seen*float64(pods)/total), float64(pods))
			m.count, given = int(due-given), due
		}
	}
	return members
}
