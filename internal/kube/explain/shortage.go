package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/node"
	"github.com/nolinger/nolinger/internal/report/finding"
	"github.com/nolinger/nolinger/probe"
)

// stillTrue is for how long after a failure the node's present state is evidence about it.
const stillTrue = time.Minute

// shortage describes how the node was short of ports or entries between from and to, if it was.
func shortage(incidents []daemon.Incident, snapshot *conntrack.Snapshot, from, to time.Time) string {
	if text := incidentBetween(incidents, snapshot, from, to); text != "" {
		return text
	}
	if snapshot.Verdict == conntrack.Critical && len(snapshot.Findings) > 0 && time.Since(to) < stillTrue {
		return "The node is short of ports or conntrack entries: " + snapshot.Findings[0].Message + "."
	}
	return ""
}

func incidentBetween(incidents []daemon.Incident, snapshot *conntrack.Snapshot, from, to time.Time) string {
	lacking := map[probe.Reason]string{probe.ReasonPortExhaustion: "ephemeral ports", probe.ReasonConntrackFull: "conntrack entries"}
	// The daemon notices trouble up to two seconds late, and a status gives whole seconds.
	const noticed = 3 * time.Second
	for _, incident := range incidents {
		if what := lacking[incident.Reason]; what != "" && !incident.LastSeen.Before(from) && incident.Started.Before(to.Add(noticed)) {
			return fmt.Sprintf("The node was short of %s around then (incident %d%s).", what, incident.ID, figures(incident, snapshot.PodNames))
		}
	}
	return ""
}

func figures(incident daemon.Incident, podNames map[string]string) (text string) {
	evidence := incident.Evidence
	if evidence == nil {
		return ""
	}
	f := evidence.Figures
	// A census from just before a sudden shortage does not show it.
	if evidence.Destination != "" && node.HalfFull.Reached(uint64(f["ports_used"]), uint64(f["ports_capacity"])) {
		text = fmt.Sprintf("; %.0f of %.0f ports towards %s in use", f["ports_used"], f["ports_capacity"], evidence.Destination)
	} else if failed := f["allocation_failures"]; failed > 0 && incident.Reason == probe.ReasonPortExhaustion {
		text = fmt.Sprintf("; %.0f connects had found no port", failed)
	} else if entries, known := f["conntrack_entries"]; known && incident.Reason == probe.ReasonConntrackFull {
		text = fmt.Sprintf("; %.0f of %.0f entries in use", entries, f["conntrack_max"])
	}
	if len(evidence.Consumers) > 0 {
		heaviest := evidence.Consumers[0]
		text += "; the heaviest consumer was " + finding.Culprit{Name: heaviest.Name, Pod: cmp.Or(podNames[heaviest.Pod], heaviest.Pod)}.String()
	}
	return text
}
