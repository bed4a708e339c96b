package capacity

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/nolinger/nolinger/internal/node"
	"github.com/nolinger/nolinger/probe"
)

type load struct {
	node.Load
	// shieldable is set if the shield takes up such a destination.
	shieldable bool
}

// loads gives each copy of a pod its own address, unless it has the node's or its probe names a host.
func (m member) loads() (loads []load) {
	if m.count == 0 {
		return nil
	}
	for _, spec := range m.specs {
		l := load{node.LoadOf(spec), m.shieldable(spec)}
		if !m.ownsAddress(spec) {
			if l.Times = m.count; m.pod != nil && spec.Host == node.NoAddress {
				l.Target.Address = "the node:" + strconv.Itoa(int(spec.Port))
			}
			loads = append(loads, l)
			continue
		}
		if spec.Host == node.NoAddress {
			l.Target.Owner = m.id
		}
		loads = append(loads, l)
		// The first copy has the address that was given, which other probes may share.
		if m.count > 1 {
			l.Target.Owner, l.Alike = -m.id, m.count-1
			loads = append(loads, l)
		}
	}
	return loads
}

func (m member) ownsAddress(spec *probe.Spec) bool {
	if m.pod == nil || m.pod.HostNetwork {
		return false
	} else if spec.Container == nil { // a probe file that stands for a pod
		return !isLoopback(spec.Host)
	}
	return spec.Host == strings.Trim(m.pod.Address, "[]")
}

func (m member) shieldable(spec *probe.Spec) bool {
	if spec.Container != nil && m.pod != nil {
		return spec.Host == strings.Trim(m.pod.Address, "[]") || m.pod.HostNetwork && isLoopback(spec.Host)
	}
	address, err := netip.ParseAddr(spec.Host)
	isAddress := err == nil && address.Zone() == "" && !address.IsUnspecified()
	return spec.Module == "" && (isAddress || isLoopback(spec.Host) || spec.Host == node.NoAddress)
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}
