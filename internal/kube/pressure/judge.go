package pressure

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/internal/node"
)

// hold is how long readings must agree before the node is called well again.
const hold = time.Minute

// A reading is the condition that one snapshot speaks for.
type reading struct {
	status          corev1.ConditionStatus
	reason, message string
}

// read judges by the figures, since a warning verdict may only mean a table that is not read.
func read(snapshot *conntrack.Snapshot, wasShort bool) reading {
	switch fullest, crowded := node.Fullest(snapshot, node.Crowded, wasShort); {
	case snapshot.Verdict == conntrack.Critical || crowded:
		what, _ := fullest.Words()
		if snapshot.Verdict == conntrack.Critical && len(snapshot.Findings) > 0 {
			what = snapshot.Findings[0].Message
		}
		return reading{corev1.ConditionTrue, "ShortOfPortsOrEntries", what}
	case snapshot.Verdict == conntrack.Unknown || snapshot.Conntrack.Entries == nil || snapshot.Conntrack.Max == nil:
		return reading{corev1.ConditionUnknown, "FiguresUnavailable", "Ports or conntrack entries cannot be counted; nolinger doctor says why"}
	}
	message := "The node has ephemeral ports and conntrack entries to spare"
	if len(snapshot.DataPaths) > 0 {
		message += "; the table of " + strings.Join(snapshot.DataPaths, " and ") + " is not read"
	}
	return reading{corev1.ConditionFalse, "SufficientHeadroom", message}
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
