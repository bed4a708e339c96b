package pressure

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/conntrack"
)

const (
	// Pressure begins when a limit is this full, and ends only below the second figure.
	beginsAt, endsAt = 0.7, 0.6
	// hold is how long readings must agree before the node is called well again.
	hold = time.Minute
)

// A reading is the condition that one snapshot speaks for.
type reading struct {
	status          corev1.ConditionStatus
	reason, message string
}

// read judges by the figures, since a warning verdict may only mean a table that is not read.
func read(node *conntrack.Snapshot, pressed bool) reading {
	limit := beginsAt
	if pressed {
		limit = endsAt
	}
	used, what := fullest(node)
	switch {
	case node.Verdict == conntrack.Critical || used >= limit:
		if node.Verdict == conntrack.Critical && len(node.Findings) > 0 {
			what = node.Findings[0].Message
		}
		return reading{corev1.ConditionTrue, "ShortOfPortsOrEntries", what}
	case node.Verdict == conntrack.Unknown || node.Conntrack.Entries == nil || node.Conntrack.Max == nil:
		return reading{corev1.ConditionUnknown, "FiguresUnavailable", "Ports or conntrack entries cannot be counted; nolinger doctor says why"}
	}
	message := "The node has ephemeral ports and conntrack entries to spare"
	if len(node.DataPaths) > 0 {
		message += "; the table of " + strings.Join(node.DataPaths, " and ") + " is not read"
	}
	return reading{corev1.ConditionFalse, "SufficientHeadroom", message}
}

// fullest gives the share in use of the limit that is nearest, and describes it.
func fullest(node *conntrack.Snapshot) (share float64, what string) {
	if table := node.Conntrack; table.Entries != nil && table.Max != nil && *table.Max > 0 {
		share = float64(*table.Entries) / float64(*table.Max)
		what = fmt.Sprintf("%d of %d conntrack entries are in use", *table.Entries, *table.Max)
	}
	for _, d := range node.Ports.Destinations {
		if here := float64(d.Used-d.Reusable) / float64(max(d.Capacity, 1)); here > share {
			share, what = here, fmt.Sprintf("%d of %d ports towards %s are in use%s", d.Used, d.Capacity, d.Address, heaviest(node, d))
		}
	}
	return share, what
}

func heaviest(node *conntrack.Snapshot, d conntrack.Destination) string {
	for _, c := range node.Consumers {
		switch {
		case !c.OwnNamespace || c.Destination != d.Address:
		case c.Pod != "":
			return "; the heaviest consumer is " + c.Name + " in pod " + c.Pod
		default:
			return "; the heaviest consumer is " + c.Name
		}
	}
	return ""
}

// A judge turns readings into a condition that does not flap.
type judge struct {
	current reading
	// differing is what the readings have said instead, ever since the given time.
	differing corev1.ConditionStatus
	since     time.Time
}

// next takes a reading. The first counts at once, and so does any worse one.
func (j *judge) next(r reading, now time.Time) reading {
	if r.status != j.differing {
		j.differing, j.since = r.status, now
	}
	worse := r.status == corev1.ConditionTrue || j.current.status == corev1.ConditionFalse
	if r.status != j.current.status && (j.current.status == "" || worse || now.Sub(j.since) >= hold) {
		j.current = r
	}
	return j.current
}
