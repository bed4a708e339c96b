package doctor

import (
	"io/fs"
	"net/netip"
	"strconv"
	"strings"
)

// PortRules is how the kernel hands out ephemeral ports.
type PortRules struct {
	// Capacity is the range less the reserved ports, or nil if that is unknown.
	Capacity *uint64
	// reuse and reuseOnLoopback tell where a connect may take over a port in TIME_WAIT.
	reuse, reuseOnLoopback bool
	// reuseDelay is the seconds until it may.
	reuseDelay float64
	// timeWaitCap is tcp_max_tw_buckets, or nil if that is unknown.
	timeWaitCap *float64
}

// ReadPortRules reads the rules from sysctls, which stands for /proc/sys/net/ipv4.
// A snapshot gives them only for destinations that are in use already.
func ReadPortRules(sysctls fs.FS) (rules PortRules) {
	read := func(name string) (string, bool) {
		text, err := fs.ReadFile(sysctls, name)
		return strings.TrimSpace(string(text)), err == nil
	}
	if timestamps, _ := read("tcp_timestamps"); timestamps != "0" {
		mode, _ := read("tcp_tw_reuse")
		rules.reuse, rules.reuseOnLoopback = mode == "1", mode == "1" || mode == "2"
	}
	rules.reuseDelay = 1 // fixed, on kernels without the sysctl
	text, _ := read("tcp_tw_reuse_delay")
	if milliseconds, err := strconv.Atoi(text); err == nil {
		rules.reuseDelay = min(float64(milliseconds)/1000, timeWaitLife)
	}
	text, _ = read("tcp_max_tw_buckets")
	if sockets, err := strconv.Atoi(text); err == nil {
		rules.timeWaitCap = new(float64(sockets))
	}
	portRange, _ := read("ip_local_port_range")
	low, high, ok := parseSpan(strings.Join(strings.Fields(portRange), "-"))
	reserved, readable := read("ip_local_reserved_ports")
	if !ok || !readable {
		return rules
	}
	capacity := high - low + 1
	// The kernel prints spans that do not overlap.
	for span := range strings.SplitSeq(reserved, ",") {
		if first, last, ok := parseSpan(span); ok {
			capacity -= max(0, min(last, high)-max(first, low)+1)
		}
	}
	rules.Capacity = new(uint64(max(0, capacity)))
	return rules
}

// parseSpan reads "80" or "80-89".
func parseSpan(text string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, fromErr := strconv.Atoi(from)
	last, toErr := strconv.Atoi(to)
	return first, last, fromErr == nil && toErr == nil
}

// portLife is the seconds for which a closed connection to host keeps its port from the next.
func (r PortRules) portLife(host string) float64 {
	addr, err := netip.ParseAddr(host)
	loopback := (err == nil && addr.IsLoopback()) || strings.EqualFold(host, "localhost")
	if r.reuse || (r.reuseOnLoopback && loopback) {
		return r.reuseDelay
	}
	return timeWaitLife
}

// kept is how many of some closed sockets the kernel keeps. It frees the others at once.
func (r PortRules) kept(sockets float64) uint64 {
	if r.timeWaitCap != nil {
		sockets = min(sockets, *r.timeWaitCap)
	}
	return round(sockets)
}
