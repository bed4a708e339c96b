package shield

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/ports"
)

// MaxPorts is the most that a block may have, as a portSet has a bit for each.
const MaxPorts = 256

// A portSet is one of a ring's sets of offered ports, which the programs change too.
type portSet [MaxPorts / 64]uint64

func (s *portSet) add(bit int) { atomic.OrUint64(&s[bit/64], 1<<(bit%64)) }

func (s *portSet) has(bit int) bool { return atomic.LoadUint64(&s[bit/64])&(1<<(bit%64)) != 0 }

// take reports whether the port was there, and so is now the caller's.
func (s *portSet) take(bit int) bool {
	return atomic.AndUint64(&s[bit/64], ^(1<<(bit%64)))&(1<<(bit%64)) != 0
}

func (s *portSet) clear() {
	for i := range s {
		atomic.StoreUint64(&s[i], 0)
	}
}

// A ring is the block's ports as one destination uses them. Each is in one state:
//
//	clean ───► lent ───► returning ───► resting ───► clean
//	            ▲            │             │
//	            │            ▼             │ only if the kernel has no port
//	            ├──────── reserved         │
//	            └──────────────────────────┘
//
// The programs move a port to lent, from reserved only while the table is full,
// and the lender makes every other move. A reserved port that is replaced rests.
type ring struct {
	clean, resting, reserved *portSet

	to     netip.AddrPort
	block  ports.Range
	shared *bpfRing
	// source is the address that the latest connect came from.
	source netip.Addr
	// waiting has the ports that are returning or resting, and entries those that have a reserved entry.
	waiting map[int]*wait
	entries map[int]*reservation
	// unreported is the ports that were lent at the last audit, and have not returned since.
	unreported portSet

	trust
}

// newRing does not know which ports an earlier daemon was resting, so it starts well past those that its entries show.
func newRing(d *destination, block ports.Range, inherited []ctnetlink.Entry) *ring {
	first := rand.IntN(block.Size())
	if i := slices.IndexFunc(inherited, wasReserved); i >= 0 {
		first = (int(inherited[i].Source.Port()-block.Low) + block.Size()*3/8) % block.Size()
	}
	atomic.StoreUint32(&d.shared.First, uint32(first))
	atomic.StoreUint32(&d.shared.Doubted, 0)
	return &ring{
		clean: (*portSet)(&d.shared.Clean), resting: (*portSet)(&d.shared.Resting), reserved: (*portSet)(&d.shared.Reserved),
		to: d.address, block: block, shared: d.shared, waiting: map[int]*wait{}, entries: map[int]*reservation{},
	}
}

func (r *ring) bitOf(port uint16) int {
	return (int(port-r.block.Low) + r.block.Size() - int(r.shared.First)) % r.block.Size()
}

func (r *ring) tuple(source netip.Addr, bit int) ctnetlink.Tuple {
	port := r.block.Low + uint16((int(r.shared.First)+bit)%r.block.Size())
	return ctnetlink.TCP(netip.AddrPortFrom(source, port), r.to)
}

// sourcesByBit lists each port's addresses once, in the order of their last mention.
func (r *ring) sourcesByBit(sources []netip.AddrPort) map[int][]netip.Addr {
	byBit := map[int][]netip.Addr{}
	for _, source := range sources {
		bit := r.bitOf(source.Port())
		byBit[bit] = append(slices.DeleteFunc(byBit[bit], func(a netip.Addr) bool { return a == source.Addr() }), source.Addr())
	}
	return byBit
}

// routedSource is where a connect would come from, or else where the last one did.
func (r *ring) routedSource() netip.Addr {
	// Connecting a UDP socket sends nothing.
	if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(r.to)); err == nil {
		r.source = conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		conn.Close()
	}
	return r.source
}

func (r *ring) isLent(bit int) bool {
	return r.waiting[bit] == nil && !r.clean.has(bit) && !r.reserved.has(bit)
}
