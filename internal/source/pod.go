package source

// Pod says where a pod spec runs, and how often. The probes of one spec share one Pod.
type Pod struct {
	// Object is "namespace/Kind/name" of what holds the spec. Owners are those that made it, in the same form.
	Object string
	Owners []string
	// Template is false for an object that is itself a pod.
	Template bool
	// Node is empty if none is assigned.
	Node string
	// Replicas is 0 for what has ended or is suspended, and 1 if Uncounted is set.
	Replicas int
	// Uncounted is set if the number of replicas cannot be read.
	Uncounted bool
	// Daemon is set for a DaemonSet and for its pods.
	Daemon bool
	// Address is the host of the probes that name none.
	Address     string
	HostNetwork bool
}
