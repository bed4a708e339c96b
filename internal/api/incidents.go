package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

// addressKept is how long after an incident its destination is taken to be the same pod still.
const addressKept = time.Minute

type incidentDocument struct {
	daemon.Incident
	Evidence *evidenceDocument `json:"evidence"`
}

type evidenceDocument struct {
	*probe.Evidence
	DestinationPod string             `json:"destination_pod,omitempty"`
	Consumers      []consumerDocument `json:"consumers"`
}

type consumerDocument struct {
	probe.Consumer
	PodUID string `json:"pod_uid,omitempty"`
}

func (r routes) incidents(w http.ResponseWriter, _ *http.Request) {
	node, documents := r.Node(), []incidentDocument{}
	for _, incident := range r.Daemon.Incidents() {
		documents = append(documents, incidentDocument{incident, namePods(incident, &node)})
	}
	writeJSON(w, map[string][]incidentDocument{"incidents": documents})
}

func namePods(incident daemon.Incident, node *conntrack.Snapshot) *evidenceDocument {
	if incident.Evidence == nil {
		return nil
	}
	named := &evidenceDocument{Evidence: incident.Evidence, Consumers: []consumerDocument{}}
	for _, consumer := range incident.Evidence.Consumers {
		uid := consumer.Pod
		consumer.Pod = cmp.Or(node.PodNames[uid], uid)
		named.Consumers = append(named.Consumers, consumerDocument{consumer, uid})
	}
	for _, destination := range node.Ports.Destinations {
		if destination.Address.String() == named.Destination && time.Since(incident.LastSeen) < addressKept {
			named.DestinationPod = destination.Pod
		}
	}
	return named
}
