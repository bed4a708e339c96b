package node

import (
	"cmp"
	"net/netip"
	"slices"
)

const (
	listedDestinations = 64
	tallySize          = 16384
)

// tally counts sockets per destination in bounded memory (Misra and Gries). It
// is exact up to tallySize destinations. Beyond that a count is short by at
// most one in tallySize of all sockets, so the fullest cannot be crowded out.
type tally map[netip.AddrPort]uint32

func (t tally) add(address netip.AddrPort) {
	if _, known := t[address]; known || len(t) < tallySize {
		t[address]++
		return
	}
	for other, n := range t {
		if n == 1 {
			delete(t, other)
		} else {
			t[other] = n - 1
		}
	}
}

func (t tally) fullest() []Destination {
	var list ranking
	for address, used := range t {
		list.offer(Destination{Address: address, Used: uint64(used)})
	}
	return list
}

// ranking keeps the listedDestinations fullest of those offered, in order.
type ranking []Destination

func (r *ranking) offer(destination Destination) {
	if len(*r) == listedDestinations && fullerFirst(destination, (*r)[len(*r)-1]) >= 0 {
		return
	}
	place, _ := slices.BinarySearchFunc(*r, destination, fullerFirst)
	*r = slices.Insert((*r)[:min(len(*r), listedDestinations-1)], place, destination)
}

func fullerFirst(a, b Destination) int {
	return cmp.Or(
		cmp.Compare(b.Used-b.Reusable, a.Used-a.Reusable),
		cmp.Compare(b.Used, a.Used),
		cmp.Compare(orZero(b.AllocationFailures), orZero(a.AllocationFailures)),
		cmp.Compare(orZero(b.Connects), orZero(a.Connects)),
		a.Address.Compare(b.Address),
	)
}

func orZero(figure *uint64) uint64 {
	if figure == nil {
		return 0
	}
	return *figure
}
