package conntrack

import (
	"fmt"
	"os"
	"strconv"
	"strings"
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
