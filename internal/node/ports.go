package node

import (
	"cmp"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/sysctl"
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

// PortRules is how the kernel hands out ephemeral ports. The zero value knows no limit and no reuse.
type PortRules struct {
	// Capacity is the range less the reserved ports, or nil if that is unknown.
	Capacity *uint64
	bounds   [2]uint16
	usable   *portSet
	reuse    reuseRule
	// timeWaitCap is tcp_max_tw_buckets, or nil. On a small machine its default is under the port range.
	timeWaitCap *uint64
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

// ReadPortRules takes [sysctl.Text]. If the range cannot be read, it returns the other rules with the error.
func ReadPortRules(read func(name string) (string, error)) (rules PortRules, err error) {
	number := func(name string) *uint64 {
		text, _ := read(name) // what cannot be read is no number
		return figure(strconv.ParseUint(text, 10, 64))
	}
	timestamps := number("ipv4/tcp_timestamps")
	rules.reuse = reuseRule{mode: orZero(number("ipv4/tcp_tw_reuse")), timestamps: timestamps == nil || *timestamps != 0, delay: time.Second}
	if delay := number("ipv4/tcp_tw_reuse_delay"); delay != nil { // newer kernels only
		rules.reuse.delay = time.Duration(*delay) * time.Millisecond
	}
	rules.timeWaitCap = number("ipv4/tcp_max_tw_buckets")
	portRange, rangeErr := read("ipv4/ip_local_port_range")
	reserved, reservedErr := read("ipv4/ip_local_reserved_ports")
	if err = cmp.Or(rangeErr, reservedErr); err == nil {
		err = rules.parseRange(portRange, reserved)
	}
	return rules, err
}

// parseRange takes the reserved ports as "40000,50000-50010", or nothing.
func (r *PortRules) parseRange(portRange, reserved string) (err error) {
	if r.bounds, err = sysctl.Ports(portRange); err != nil {
		return fmt.Errorf("ip_local_port_range: %w", err)
	}
	r.usable = new(portSet)
	eachPort(r.bounds, r.usable.add)
	for text := range strings.FieldsSeq(strings.ReplaceAll(reserved, ",", " ")) {
		span, err := sysctl.Ports(text)
		if err != nil {
			return fmt.Errorf("ip_local_reserved_ports: %w", err)
		}
		eachPort(span, r.usable.remove)
	}
	r.Capacity = new(r.usable.count())
	return nil
}

// Settings gives the first and last ephemeral port, tcp_tw_reuse as it takes effect, and tcp_max_tw_buckets or nil.
func (r PortRules) Settings() (bounds [2]uint16, reuse uint64, timeWaitCap *uint64) {
	if r.reuse.timestamps {
		reuse = r.reuse.mode
	}
	return r.bounds, reuse, r.timeWaitCap
}

// portLife is the seconds for which a closed connection to host keeps its port from the next.
func (r PortRules) portLife(host string) float64 {
	peer, _ := netip.ParseAddr(host) // any other name is taken to be remote
	if strings.EqualFold(host, "localhost") {
		peer = netip.IPv6Loopback()
	}
	if r.reuse.covers(peer) {
		return min(r.reuse.delay.Seconds(), timeWaitSeconds)
	}
	return timeWaitSeconds
}

// kept is how many of some closed sockets the kernel keeps. It frees the others at once.
func (r PortRules) kept(sockets float64) float64 {
	if r.timeWaitCap == nil {
		return sockets
	}
	return min(sockets, float64(*r.timeWaitCap))
}

func eachPort(span [2]uint16, visit func(uint16)) {
	for port := int(span[0]); port <= int(span[1]); port++ {
		visit(uint16(port))
	}
}

func within(span [2]uint16, port uint16) bool { return span[0] <= port && port <= span[1] }
