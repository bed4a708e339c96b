package node

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/bpf"
	"github.com/nolinger/nolinger/internal/kernel/sockdiag"
	"github.com/nolinger/nolinger/internal/kernel/sysctl"
)

// The first destinations of a census get their timers read, and later ones once
// they hold enough ports to matter.
const (
	timedAtOnce = 512
	timedFrom   = 32
	timedAtMost = 4096
)

// census is one pass over the TCP sockets of a namespace.
type census struct {
	rules    PortRules
	capacity uint64
	timeWait uint64
	fullest  []Destination
	own      portSet
	held     map[holding]uint32 // nil unless the sockets came with their consumers
	open     map[netip.AddrPort]trend
}

// A holding is one consumer's ports towards one destination.
type holding struct {
	consumer    uint32
	destination netip.AddrPort
}

// takeCensus counts in the calling thread's namespace, with eBPF if programs is
// not nil. The previous census, if there is one, gives the trends.
func takeCensus(programs *bpf.Set, ownPorts [2]uint16, previous *census) (*census, error) {
	rules, err := ReadPortRules(sysctl.Text)
	if err != nil {
		return nil, err
	}
	c := &census{rules: rules, capacity: *rules.Capacity}
	list := func(visit func(bpf.Socket)) error { return listSockets(sockdiag.Hashed, visit) }
	if programs != nil {
		list, c.held = programs.Sockets, map[holding]uint32{}
	}
	var listening portSet // both lists give a listener before its connections
	used, timed := tally{}, map[netip.AddrPort]*portUse{}
	err = list(func(socket bpf.Socket) {
		switch socket.State {
		case unix.BPF_TCP_LISTEN:
			listening.add(socket.LocalPort)
		case unix.BPF_TCP_TIME_WAIT:
			c.timeWait++
		}
		// An accepted connection shares its listener's port and takes none.
		if listening.has(socket.LocalPort) {
			return
		}
		if within(ownPorts, socket.LocalPort) {
			c.own.add(socket.LocalPort)
		}
		if rules.usable.has(socket.LocalPort) {
			used.add(socket.Peer)
			c.attribute(socket, used)
			c.readTimer(socket, used, timed)
		}
	})
	if err != nil {
		return nil, err
	}
	c.fullest = used.fullest()
	c.forecast(timed, previous)
	return c, nil
}

func (c *census) attribute(socket bpf.Socket, used tally) {
	if socket.Consumer == 0 {
		return
	}
	key := holding{socket.Consumer, socket.Peer}
	if len(c.held) >= timedAtMost && used[socket.Peer] < timedFrom && c.held[key] == 0 {
		key.destination = netip.AddrPort{} // still counts for the consumer
	}
	c.held[key]++
}

func (c *census) readTimer(socket bpf.Socket, used tally, timed map[netip.AddrPort]*portUse) {
	if !socket.Expiring {
		return
	}
	use := timed[socket.Peer]
	if use == nil {
		if len(timed) >= timedAtMost || len(timed) >= timedAtOnce && used[socket.Peer] < timedFrom {
			return
		}
		use = &portUse{waiting: make(ages, timeWaitSeconds+1)}
		timed[socket.Peer] = use
	}
	age := min(max(0, timeWaitSeconds*time.Second-socket.Left), timeWaitSeconds*time.Second)
	switch {
	case socket.State != unix.BPF_TCP_TIME_WAIT || socket.NoTimestamps || !c.rules.reuse.covers(socket.Peer.Addr()):
		use.waiting[age/time.Second]++
	case age > c.rules.reuse.delay:
		use.reusable++
	default:
		use.fresh++
	}
}

func (c *census) forecast(timed map[netip.AddrPort]*portUse, previous *census) {
	c.open = make(map[netip.AddrPort]trend, len(c.fullest))
	for i := range c.fullest {
		destination := &c.fullest[i]
		var use portUse
		if found := timed[destination.Address]; found != nil {
			use = *found
		}
		use.used = destination.Used
		use.capped = use.open()+c.rules.kept(math.Inf(1)) < float64(c.capacity)
		var open trend
		if previous != nil {
			open = previous.open[destination.Address]
		}
		open = open.with(time.Now(), use.open())
		c.open[destination.Address] = open
		destination.Reusable = min(use.reusable, use.used)
		destination.SecondsToExhaustion = forecastPorts(use, open, c.capacity)
	}
}

// troubled reports whether a destination is full or running out.
func (c *census) troubled() bool {
	return c != nil && slices.ContainsFunc(c.fullest, func(d Destination) bool {
		return grade(d.Used-d.Reusable, c.capacity, d.SecondsToExhaustion) != OK
	})
}

// headroom is the ports left towards the fullest destination.
func (c *census) headroom() uint64 {
	least := c.capacity
	for _, destination := range c.fullest {
		least = min(least, c.capacity-min(c.capacity, destination.Used-destination.Reusable))
	}
	return least
}

// listSockets gives sock_diag's sockets in the form of the eBPF census.
func listSockets(states sockdiag.States, visit func(bpf.Socket)) error {
	return sockdiag.List(states, func(s sockdiag.Socket) {
		visit(bpf.Socket{Peer: s.Peer, LocalPort: s.Local.Port(), State: s.State, Expiring: s.Expiring, Left: s.Left})
	})
}
