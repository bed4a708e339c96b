package api

import (
	"net/http"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

type incidentDocument struct {
	daemon.Incident
	Evidence *evidenceDocument `json:"evidence"`
}

type evidenceDocument struct {
	*probe.Evidence
	DestinationPod string `json:"destination_pod,omitempty"`
}

func (r *routes) incidents(w http.ResponseWriter, _ *http.Request) {
	names, documents := r.newNamer(), []incidentDocument{}
	for _, incident := range r.Daemon.Incidents() {
		documents = append(documents, names.incident(incident))
	}
	writeJSON(w, map[string][]incidentDocument{"incidents": documents})
}
