package conntrack

import (
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// portSet has one bit for each port.
type portSet [1 << 16 / 64]uint64

func (s *portSet) add(port uint16)      { s[port/64] |= 1 << (port % 64) }
func (s *portSet) remove(port uint16)   { s[port/64] &^= 1 << (port % 64) }
func (s *portSet) has(port uint16) bool { return s[port/64]&(1<<(port%64)) != 0 }

func (s *portSet) count() (n uint64) {
	for _, word := range s {
		n += uint64(bits.OnesCount64(word))
	}
	return n
}

// ephemeralPorts is the ports from which the kernel picks.
type ephemeralPorts struct {
	bounds [2]uint16
	usable portSet
}

// reuseRule says when a connect may take the port of a TIME_WAIT socket.
type reuseRule struct {
	mode       uint64 // tcp_tw_reuse: 0 never, 1 always, 2 on loopback
	timestamps bool
	delay      time.Duration
}

func (r reuseRule) covers(peer netip.Addr) bool {
	return r.timestamps && (r.mode == 1 || r.mode == 2 && peer.IsLoopback())
}

// parseEphemeralPorts reads the text of ip_local_port_range ("32768\t60999")
// and of ip_local_reserved_ports ("40000,50000-50010", or nothing).
func parseEphemeralPorts(portRange, reserved string) (*ephemeralPorts, error) {
	bounds, err := parseSpan(strings.Join(strings.Fields(portRange), "-"))
	if err != nil {
		return nil, fmt.Errorf("ip_local_port_range: %w", err)
	}
	ports := &ephemeralPorts{bounds: bounds}
	eachPort(bounds, ports.usable.add)
	for text := range strings.FieldsFuncSeq(strings.TrimSpace(reserved), func(r rune) bool { return r == ',' }) {
		span, err := parseSpan(text)
		if err != nil {
			return nil, fmt.Errorf("ip_local_reserved_ports: %w", err)
		}
		eachPort(span, ports.usable.remove)
	}
	return ports, nil
}

func parseSpan(text string) ([2]uint16, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(first, 10, 16)
	high, highErr := strconv.ParseUint(last, 10, 16)
	if lowErr != nil || highErr != nil || low > high {
		return [2]uint16{}, fmt.Errorf("%q is not a port or a range of ports", text)
	}
	return [2]uint16{uint16(low), uint16(high)}, nil
}

func eachPort(span [2]uint16, visit func(uint16)) {
	for port := int(span[0]); port <= int(span[1]); port++ {
		visit(uint16(port))
	}
}

func within(span [2]uint16, port uint16) bool { return span[0] <= port && port <= span[1] }
