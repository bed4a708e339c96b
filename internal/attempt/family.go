package attempt

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// pick is the first address of the family, or else with its fallback the last of the other.
func pick(family probe.Family, addrs ...netip.Addr) (_ netip.Addr, ok bool) {
	if i := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return addr.Unmap().Is4() == (family.Version == 4) }); i >= 0 {
		return addrs[i], true
	}
	if !family.Fallback || len(addrs) == 0 {
		return netip.Addr{}, false
	}
	return addrs[len(addrs)-1], true
}

// allows reports whether a host's only address may be dialled.
func allows(family probe.Family, addr netip.Addr) bool {
	_, ok := pick(family, addr)
	return ok || family.Version == 0
}

// connect applies the family to the attempt's first address, and not to one that a redirect leads to.
func (d *dials) connect(address string) socket.Report {
	host, port, err := net.SplitHostPort(address)
	if d.family.Version == 0 || address != d.first || err != nil {
		return d.dialer.Connect(d.ctx, address, d.mode)
	}
	addrs, took, err := d.dialer.Lookup(d.ctx, host)
	report := socket.Report{Err: err}
	if addr, ok := pick(d.family, addrs...); ok && d.byName {
		report = d.dialer.Connect(d.ctx, address, d.mode)
	} else if ok {
		report = d.dialer.Connect(d.ctx, net.JoinHostPort(addr.String(), port), d.mode)
	} else if err == nil {
		report.Err = &net.DNSError{Name: host, Err: fmt.Sprintf("no IPv%d address, and the probe may use no other", d.family.Version)}
	}
	report.Lookup += took
	return report
}
