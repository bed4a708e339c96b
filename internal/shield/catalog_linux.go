package shield

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nolinger/nolinger/internal/ports"
)

// The catalog knows the destinations, and keeps the programs' map of them in step.
type catalog struct {
	programs *programs
	bySource map[string][]Destination
	watched  map[netip.AddrPort]*destination
	byIndex  map[uint32]*destination
	// free has the unused rings, the longest unused first, so that no connect is still at work on it.
	free []uint32
	// listed is the destinations that the programs do not know.
	listed  []Destination
	leftOut int
	// departed is the counts of those that are gone.
	departed Counts
}

func newCatalog(p *programs) catalog {
	c := catalog{programs: p, bySource: map[string][]Destination{}, watched: map[netip.AddrPort]*destination{}, byIndex: map[uint32]*destination{}}
	for index := range p.rings {
		c.free = append(c.free, uint32(index))
	}
	return c
}

// apply calls leaving for each destination that goes, or whose address goes to another pod.
func (c *catalog) apply(source string, list []Destination, now time.Time, leaving func(*destination)) {
	c.bySource[source] = list
	wanted := c.merge()
	for address, d := range c.watched {
		if next, stays := wanted[address]; stays && (next.PodUID == d.PodUID || d.PodUID == "") {
			d.Destination = next
			continue
		}
		_ = c.programs.Destinations.Delete(endpointOf(address)) // it fails only for a key that is absent
		leaving(d)
		c.departed.add(d.counts())
		delete(c.watched, address)
		delete(c.byIndex, d.index)
		c.free = append(c.free, d.index)
	}
	for address, next := range wanted {
		if c.watched[address] == nil {
			c.add(address, next, now)
		}
	}
}

func (c *catalog) add(address netip.AddrPort, wanted Destination, now time.Time) {
	index := c.free[0]
	shared := &c.programs.rings[index]
	*shared = bpfRing{Generation: shared.Generation + 1}
	if err := c.programs.Destinations.Put(endpointOf(address), index); err != nil {
		wanted.Refused = "the kernel refused it: " + err.Error()
		c.listed = append(c.listed, wanted)
		return
	}
	d := &destination{Destination: wanted, address: address, index: index, shared: shared, added: now}
	c.watched[address], c.byIndex[index], c.free = d, d, c.free[1:]
}

// merge joins the sources' destinations by address. Pods' come first, as there is a limit.
func (c *catalog) merge() map[netip.AddrPort]Destination {
	var all []Destination
	for _, source := range slices.Sorted(maps.Keys(c.bySource)) {
		all = append(all, c.bySource[source]...)
	}
	slices.SortStableFunc(all, func(a, b Destination) int { return min(len(b.Pod), 1) - min(len(a.Pod), 1) })
	wanted := map[netip.AddrPort]Destination{}
	c.listed, c.leftOut = nil, 0
	for _, d := range all {
		address, err := netip.ParseAddrPort(d.Address)
		address = netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
		if err != nil || address.Addr().Zone() != "" || address.Addr().IsUnspecified() {
			d.Refused = cmp.Or(d.Refused, "its host is not one IP address")
		}
		known, isKnown := wanted[address]
		switch {
		case d.Refused == "" && isKnown:
			if known.Probes += d.Probes; d.PodUID != "" && d.PodUID != known.PodUID {
				known.Pod = "" // several pods on the host's network probe it, and the kernel cannot tell whose an attempt is
			}
			wanted[address] = known
		case len(wanted)+len(c.listed) == len(c.programs.rings):
			c.leftOut++
		case d.Refused != "":
			c.listed = append(c.listed, d)
		default:
			d.Address = address.String()
			wanted[address] = d
		}
	}
	return wanted
}

// byRecord returns nil if the attempt's destination has gone.
func (c *catalog) byRecord(record *bpfRecord) *destination {
	if d := c.byIndex[record.Ring]; d != nil && d.shared.Generation == record.Generation {
		return d
	}
	return nil
}

// withoutRing leaves out a destination inside the block, where a socket could connect to itself.
func (c *catalog) withoutRing(block ports.Range) map[netip.AddrPort]*destination {
	var lacking map[netip.AddrPort]*destination
	for address, d := range c.watched {
		if d.ring == nil && !block.Contains(address.Port()) {
			if lacking == nil {
				lacking = map[netip.AddrPort]*destination{}
			}
			lacking[address] = d
		}
	}
	return lacking
}
