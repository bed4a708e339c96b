package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A Footprint is what the kernel holds for a lab. A nil figure is unavailable.
type Footprint struct {
	// Ports is the distinct source ports of sockets towards the targets, in any
	// state, and of the sockets that the prober keeps bound between probes.
	Ports                          *uint64
	ProberTimeWait, TargetTimeWait *uint64
	Conntrack                      *Conntrack
	// Missing says why figures are unavailable.
	Missing []string
}

// Conntrack is the table of the prober's namespace.
type Conntrack struct {
	Entries, Max uint64
	// Lifetime is how long an entry outlives a connection that ended with FIN.
	Lifetime time.Duration
}

// Footprint reads the kernel's figures now.
func (l *Lab) Footprint() Footprint {
	var f Footprint
	if err := l.countSockets(&f); err != nil {
		f.Missing = append(f.Missing, "sockets: "+err.Error())
	}
	var err error
	if f.Conntrack, err = l.readConntrack(); err != nil {
		f.Missing = append(f.Missing, "conntrack entries: "+err.Error())
	}
	return f
}

func (l *Lab) countSockets(f *Footprint) error {
	sockets, err := l.listSockets()
	if err != nil {
		return err
	}
	ports, err := boundPorts()
	if err != nil {
		return err
	}
	isTarget := make(map[netip.AddrPort]bool, len(l.Targets))
	for _, target := range l.Targets {
		isTarget[target] = true
	}
	var prober, target uint64
	for _, socket := range sockets {
		id, waiting := socket.ID, socket.State == netlink.TCP_TIME_WAIT
		if isTarget[addrPort(id.Destination, id.DestinationPort)] {
			ports[id.SourcePort] = true
			if waiting {
				prober++
			}
		} else if waiting && isTarget[addrPort(id.Source, id.SourcePort)] {
			target++
		}
	}
	f.Ports, f.ProberTimeWait, f.TargetTimeWait = new(uint64(len(ports))), &prober, &target
	return nil
}

// listSockets returns the TCP sockets of both sides.
func (l *Lab) listSockets() ([]*netlink.Socket, error) {
	sides := []*netlink.Handle{{}}
	if l.far != nil {
		sides = append(sides, l.far)
	}
	var all []*netlink.Socket
	for _, side := range sides {
		sockets, err := side.SocketDiagTCP(unix.AF_INET)
		// A busy table always changes under its reader.
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return nil, fmt.Errorf("sock_diag: %w", err)
		}
		all = append(all, sockets...)
	}
	return all, nil
}

func addrPort(ip net.IP, port uint16) netip.AddrPort {
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address.Unmap(), port)
}

// boundPorts returns the ports of this process's sockets, as sock_diag cannot
// tie a socket with no peer to a target.
func boundPorts() (map[uint16]bool, error) {
	entries, err := os.ReadDir("/proc/self/fd")
	ports := map[uint16]bool{}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		bound, _ := unix.Getsockname(fd) // It is nil for all but sockets.
		switch bound := bound.(type) {
		case *unix.SockaddrInet4:
			ports[uint16(bound.Port)] = true
		case *unix.SockaddrInet6:
			ports[uint16(bound.Port)] = true
		}
	}
	delete(ports, 0)
	return ports, err
}

func (l *Lab) readConntrack() (*Conntrack, error) {
	if l.untracked != nil {
		return nil, l.untracked
	}
	var values [3]uint64
	for i, name := range []string{"count", "max", "tcp_timeout_time_wait"} {
		text, err := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_" + name)
		if err != nil {
			return nil, err
		}
		if values[i], err = strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err != nil {
			return nil, err
		}
	}
	return &Conntrack{Entries: values[0], Max: values[1], Lifetime: time.Duration(values[2]) * time.Second}, nil
}
