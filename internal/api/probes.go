package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

type probeDocument struct {
	Name        string            `json:"name"`
	Kind        probe.Kind        `json:"kind"`
	Protocol    probe.Protocol    `json:"protocol"`
	Target      string            `json:"target"`
	Period      float64           `json:"period_seconds"`
	State       probe.Outcome     `json:"state"`
	Last        *probe.Result     `json:"last"`
	Counts      daemon.Counts     `json:"counts"`
	Labels      map[string]string `json:"labels,omitempty"`
	Application string            `json:"application,omitempty"`
	Caveat      string            `json:"caveat,omitempty"`
	Inactive    string            `json:"inactive,omitempty"`
}

func describeProbe(status daemon.Status) probeDocument {
	spec := status.Spec
	return probeDocument{
		Name: spec.Name, Kind: spec.Kind, Protocol: spec.Protocol, Target: spec.Target(), Period: spec.Period.Seconds(),
		State: status.State, Last: ifRun(status.Last), Counts: status.Counts, Labels: spec.Labels, Inactive: spec.Inactive,
		Application: spec.Application, Caveat: spec.Caveat,
	}
}

// ifRun is null in JSON for a probe that has not run.
func ifRun(result probe.Result) *probe.Result {
	if result.Outcome == "" {
		return nil
	}
	return &result
}

// probes streams the list, so that a request's memory does not grow with it.
func (r routes) probes(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, 32<<10)
	defer out.Flush()
	encoder, separator := json.NewEncoder(out), ""
	fmt.Fprint(out, `{"probes":[`)
	for status := range r.Daemon.Probes() {
		fmt.Fprint(out, separator)
		if encoder.Encode(describeProbe(status)) != nil {
			return // the client has left
		}
		separator = ","
	}
	fmt.Fprintln(out, "]}")
}
