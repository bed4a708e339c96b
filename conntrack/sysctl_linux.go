package conntrack

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"
)

func readEphemeralPorts() (*ephemeralPorts, error) {
	portRange, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err != nil {
		return nil, err
	}
	reserved, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_reserved_ports")
	if err != nil {
		return nil, err
	}
	return parseEphemeralPorts(string(portRange), string(reserved))
}

// readReuseRule assumes no reuse where it cannot tell.
func readReuseRule() reuseRule {
	mode, _ := readSysctl("ipv4/tcp_tw_reuse")
	timestamps, _ := readSysctl("ipv4/tcp_timestamps")
	rule := reuseRule{mode: orZero(mode), timestamps: orZero(timestamps) != 0, delay: time.Second}
	if delay, err := readSysctl("ipv4/tcp_tw_reuse_delay"); err == nil { // newer kernels only
		rule.delay = time.Duration(*delay) * time.Millisecond
	}
	return rule
}

// readTimeWaitCap returns how many closed sockets the namespace keeps at most. The
// default follows the machine's memory, and on a small one is under the port range.
func readTimeWaitCap() uint64 {
	if limit, err := readSysctl("ipv4/tcp_max_tw_buckets"); err == nil {
		return *limit
	}
	return math.MaxUint64
}

// countSockets returns the kernel's running count of this namespace's TCP
// sockets, or zero. It costs the same however many there are.
func countSockets() (sockets uint64) {
	for _, name := range []string{"sockstat", "sockstat6"} {
		text, _ := os.ReadFile("/proc/thread-self/net/" + name) // without it the census keeps its routine pace
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			for i := 1; strings.HasPrefix(line, "TCP") && i+1 < len(fields); i += 2 {
				if n, err := strconv.ParseUint(fields[i+1], 10, 64); err == nil && (fields[i] == "inuse" || fields[i] == "tw") {
					sockets += n
				}
			}
		}
	}
	return sockets
}

// readSysctl reads a number under /proc/sys/net.
func readSysctl(name string) (*uint64, error) {
	text, err := os.ReadFile("/proc/sys/net/" + name)
	if err != nil {
		return nil, err
	}
	value, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &value, nil
}
