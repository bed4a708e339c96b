package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

const (
	// addressKept is how long after an incident its destination is taken to be the same pod still.
	addressKept = time.Minute
	// namesKept spares each of a burst of results its own reading of the node.
	namesKept = time.Second
)

// A namer gives evidence the pods' names that the node document has. It serves one request.
type namer struct {
	read   func() conntrack.Snapshot
	node   conntrack.Snapshot
	readAt time.Time
}

func (r *routes) newNamer() *namer { return &namer{read: r.Node} }

func (n *namer) evidence(shared *probe.Evidence) *probe.Evidence {
	if shared == nil {
		return nil
	}
	if time.Since(n.readAt) > namesKept {
		n.node, n.readAt = n.read(), time.Now()
	}
	named := *shared
	named.Consumers, named.Affected = n.processes(shared.Consumers), n.processes(shared.Affected)
	return &named
}

func (n *namer) processes(shared []probe.Consumer) []probe.Consumer {
	named := slices.Clone(shared)
	for i, process := range named {
		named[i].Pod = cmp.Or(n.node.PodNames[process.Pod], process.Pod)
	}
	return named
}

func (n *namer) incident(incident daemon.Incident) incidentDocument {
	if incident.Evidence == nil {
		return incidentDocument{Incident: incident}
	}
	named := &evidenceDocument{Evidence: n.evidence(incident.Evidence)}
	for _, destination := range n.node.Ports.Destinations {
		if destination.Address.String() == named.Destination && time.Since(incident.LastSeen) < addressKept {
			named.DestinationPod = destination.Pod
		}
	}
	return incidentDocument{incident, named}
}
