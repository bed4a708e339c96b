package conntrack

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const (
	warningOccupancy  = 0.7
	criticalOccupancy = 0.9
	// warningSeconds is how near a forecast must be to change the verdict.
	warningSeconds = 600
	// defaultRange is the size of the kernel's default, 32768 to 60999.
	defaultRange = 28232
	// reportedDestinations caps the findings of one kind.
	reportedDestinations = 3
)

// circumstances is what findings need beyond the snapshot.
type circumstances struct {
	capacity                 uint64
	reusing                  bool // tcp_tw_reuse is 1, with timestamps
	failed, refused, dropped bool // lately; see pulse
	starved                  bool // the census found no descriptor
}

func (v Verdict) gravity() int { return slices.Index([]Verdict{Info, Warning, Critical}, v) }

func grade(used, limit uint64, secondsLeft *float64) Verdict {
	switch {
	case float64(used) >= criticalOccupancy*float64(limit):
		return Critical
	case float64(used) >= warningOccupancy*float64(limit), secondsLeft != nil && *secondsLeft <= warningSeconds:
		return Warning
	}
	return OK
}

// judge sets the findings and the verdict, and reports whether a limit is near.
func (s *Snapshot) judge(c circumstances) (pressed bool) {
	s.findFullDestinations(c)
	s.findFailures(c)
	s.findFullTable(c)
	pressed = len(s.Findings) > 0
	s.findNarrowRange(c)
	s.findDataPaths()
	s.Verdict = OK
	if s.Ports.TimeWait == nil {
		s.Verdict = Unknown
	}
	for _, finding := range s.Findings {
		if finding.Severity != Info && finding.Severity.gravity() > s.Verdict.gravity() {
			s.Verdict = finding.Severity
		}
	}
	// Another namespace runs out of its own ports, not of ours.
	s.findFullNamespaces()
	s.findBlindSpots(c)
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(b.Severity.gravity(), a.Severity.gravity()) })
	return pressed
}

func (s *Snapshot) report(severity Verdict, message, fix string) {
	s.Findings = append(s.Findings, Finding{severity, message, fix})
}

func (c *Consumer) describe() string {
	switch {
	case c.Pod != "":
		return c.Name + " in pod " + c.Pod
	case c.Cgroup != "" && c.Cgroup != "/":
		return c.Name + " in " + c.Cgroup
	}
	return c.Name
}

// culprit names the heaviest consumer that mostly dials an address.
func culprit(consumers []Consumer, own bool, address netip.AddrPort) string {
	for _, c := range consumers {
		if c.OwnNamespace == own && c.Destination == address && (c.HeldPorts == nil || *c.HeldPorts+c.AllocationFailures > 0) {
			return "; the heaviest consumer is " + c.describe()
		}
	}
	return ""
}

func portsFix(address netip.AddrPort, reusing bool) string {
	fix := fmt.Sprintf("Make the client keep and reuse its connections (ss -tanp dst %s lists them).", address)
	if reusing {
		return fix + " Until then, spread them over more addresses or ports of the server."
	}
	return fix + " Until then: sysctl -w net.ipv4.tcp_tw_reuse=1 net.ipv4.tcp_timestamps=1"
}

func (s *Snapshot) findFullDestinations(c circumstances) {
	for _, d := range s.Ports.Destinations {
		severity := grade(d.Used-d.Reusable, d.Capacity, d.SecondsToExhaustion)
		if severity != OK && len(s.Findings) < reportedDestinations {
			s.report(severity, portsInUse(d.Used, d.Capacity, d.Address, d.SecondsToExhaustion)+culprit(s.Consumers, true, d.Address),
				portsFix(d.Address, c.reusing))
		}
	}
}

func (s *Snapshot) findFailures(c circumstances) {
	if !c.failed {
		return
	}
	message := fmt.Sprintf("Connects are failing for want of a port, %s so far", number(orZero(s.Ports.AllocationFailures)))
	fix := "Stop the process that has bound the ephemeral ports (ss -tanp state bound-inactive; ss -ltnp), or widen net.ipv4.ip_local_port_range."
	var worst Destination
	for _, d := range s.Ports.Destinations {
		if orZero(d.AllocationFailures) > orZero(worst.AllocationFailures) {
			worst = d
		}
	}
	if worst.Address.IsValid() {
		message += ", most of them towards " + worst.Address.String() + culprit(s.Consumers, true, worst.Address)
		if worst.Used >= worst.Capacity/2 {
			fix = portsFix(worst.Address, c.reusing)
		}
	}
	s.report(Critical, message, fix)
}

func (s *Snapshot) findFullTable(c circumstances) {
	table := s.Conntrack
	limit := orZero(table.Max)
	fix := fmt.Sprintf("On the host: sysctl -w net.netfilter.nf_conntrack_max=%d (with kube-proxy, set conntrack.min to that too).", 2*limit)
	if c.refused {
		s.report(Critical, fmt.Sprintf("The conntrack table is dropping packets, %s so far", number(orZero(table.Drops))), fix)
	} else if c.dropped {
		s.report(Warning, fmt.Sprintf("Conntrack is dropping packets, %s so far, though its table has room", number(orZero(table.Drops))),
			"Run conntrack -S. If insert_failed rises too, packets race for one tuple: use --random-fully on SNAT rules, and a DNS cache on the node.")
	}
	if table.Entries == nil || limit == 0 {
		return
	}
	severity := grade(*table.Entries, limit, table.SecondsToExhaustion)
	if severity == OK {
		return
	}
	message := inUse(*table.Entries, counted(limit, "conntrack entry", "conntrack entries"), table.SecondsToExhaustion)
	for state, count := range table.States {
		if count > *table.Entries/2 {
			message += "; most are " + state
			break
		}
	}
	s.report(severity, message, fix)
}

func (s *Snapshot) findNarrowRange(c circumstances) {
	if s.Ports.Range == nil {
		return
	}
	low, high := s.Ports.Range[0], s.Ports.Range[1]
	size := uint64(high-low) + 1
	if size < defaultRange/2 {
		s.report(Info, fmt.Sprintf("The ephemeral range %d-%d is narrow: %s a second to one destination would use it up",
			low, high, counted(size/timeWaitSeconds+1, "connect", "connects")),
			`sysctl -w net.ipv4.ip_local_port_range="32768 60999"`)
	}
	if reserved := size - c.capacity; reserved > size/10 {
		severity := Info
		if c.capacity == 0 {
			severity = Critical
		}
		s.report(severity, fmt.Sprintf("Reserved ports take %s of the %s in the ephemeral range", number(reserved), number(size)),
			"Take the ports that no service needs out of net.ipv4.ip_local_reserved_ports.")
	}
}

func (s *Snapshot) findDataPaths() {
	commands := map[string]string{
		"cilium":      "cilium-dbg bpf ct list global, and the metric cilium_bpf_map_pressure",
		"calico-ebpf": "calico-node -bpf conntrack dump",
		"ipvs":        "ipvsadm -Lnc",
	}
	for _, name := range s.DataPaths {
		s.report(Warning, "The "+name+" data path tracks connections in a table of its own, which nolinger does not read and which may be full",
			"Check that table with "+commands[name]+".")
	}
}

func (s *Snapshot) findFullNamespaces() {
	before := len(s.Findings)
	for _, namespace := range s.Namespaces {
		for _, d := range namespace.Destinations {
			var message string
			switch {
			case d.Used != nil && grade(*d.Used-*d.Reusable, *d.Capacity, d.SecondsToExhaustion) != OK:
				message = portsInUse(*d.Used, *d.Capacity, d.Address, d.SecondsToExhaustion)
			case d.Used == nil && d.AllocationFailures > 0:
				message = fmt.Sprintf("%s to %s found no port", counted(d.AllocationFailures, "connect", "connects"), d.Address)
			}
			if message != "" && len(s.Findings) < before+reportedDestinations {
				s.report(Warning, fmt.Sprintf("In network namespace %d, %s%s", namespace.ID, message, culprit(namespace.Consumers, false, d.Address)),
					"In that namespace: "+strings.Replace(portsFix(d.Address, false), "Make", "make", 1))
			}
		}
	}
}

func (s *Snapshot) findBlindSpots(c circumstances) {
	if c.starved {
		// Every other fix here would be a guess.
		s.report(Info, "The node cannot be read, as no file descriptor is free", "Raise this process's limit (ulimit -n, or LimitNOFILE under systemd), or else fs.file-max.")
		return
	}
	if s.Ports.TimeWait == nil {
		s.report(Info, "Ports in use cannot be seen", "modprobe tcp_diag, and allow netlink sockets.")
	}
	if s.Ports.Connects == nil {
		s.report(Info, "Consumers, connects and failed port allocations cannot be seen",
			"Run as root or with CAP_BPF and CAP_PERFMON, on Linux 5.15 or later with BTF, and with --accounting auto.")
	} else if s.Conntrack.NewEntries == nil {
		s.report(Info, "Who creates conntrack entries cannot be seen", "Run with CAP_NET_ADMIN on Linux 6.4 or later, after modprobe nf_conntrack.")
	}
	if s.Conntrack.Entries == nil {
		s.report(Info, "The conntrack table cannot be seen", "Nothing, if this node tracks no connections. Otherwise: modprobe nf_conntrack")
	} else if s.Conntrack.Drops == nil {
		s.report(Info, "Conntrack's drops, states and forecast cannot be seen", "Run as root or with CAP_NET_ADMIN, after modprobe nf_conntrack_netlink.")
	}
	if slices.ContainsFunc(s.Namespaces, func(n Namespace) bool { return len(n.Destinations) > 0 && n.Destinations[0].Used == nil }) {
		s.report(Info, "Some network namespaces are gone or cannot be entered: their connects are seen, but not the ports that they hold",
			"Run with CAP_SYS_ADMIN, and with the host's /run/netns or its PID namespace.")
	}
	if len(s.Consumers) > 0 && !slices.ContainsFunc(s.Consumers, func(c Consumer) bool { return len(c.Cgroup) > 0 }) {
		s.report(Info, "The cgroups and pods of consumers cannot be seen", "Mount the host's cgroup v2 tree, read-only, at any path.")
	}
	if lost := orZero(s.Overflow.Destinations) + orZero(s.Overflow.Consumers); lost > 0 {
		s.report(Info, "The eBPF maps have lost the counts of "+counted(lost, "quiet destination or consumer", "quiet destinations or consumers"),
			"Nothing: totals and ports in use are unaffected. Look for a scanner among the consumers.")
	}
}
