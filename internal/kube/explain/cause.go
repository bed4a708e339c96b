package explain

import corev1 "k8s.io/api/core/v1"

// A cause is what the evidence says of a failure, as a metric's label. Where the
// kubelet's attempts lacked a port or an entry, it is that shortage's probe.Reason.
type cause string

const (
	// causeDuringShortage has only the time to go by, as the attempts are not on record.
	causeDuringShortage cause = "during_shortage"
	causeNotShortage    cause = "not_shortage"
	causeUnknown        cause = "unknown"
)

func (c cause) eventType() string {
	if c == causeNotShortage || c == causeUnknown {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

func (f *failure) effect() string {
	if f.restart() {
		return "restart"
	}
	return "unready"
}
