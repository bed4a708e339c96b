package capacity

import (
	"cmp"
	"math"
	"slices"

	"github.com/nolinger/nolinger/internal/node"
	"github.com/nolinger/nolinger/internal/shield"
)

// fastest is the runs a second at which a destination's whole block rests, at 100 ms a port.
const fastest = shield.MaxPorts * 10

// ShieldCost is the footprint of the kubelet's probes with the shield on.
type ShieldCost struct {
	Judgement
	// Shielded and Unshielded count destinations. The unshielded cost what they do without the shield.
	Shielded         int    `json:"shielded_destinations"`
	Unshielded       int    `json:"unshielded_destinations"`
	ConntrackEntries uint64 `json:"conntrack_entries"`
	// TimeWaitAtMost is for the node and the targets together.
	TimeWaitAtMost uint64 `json:"time_wait_at_most"`
	// Worst is nil if every destination is shielded.
	Worst *node.Demand `json:"worst_destination"`
}

// A destination stands for alike of them.
type destination struct {
	loads         []load
	alike, probes int
	rate          float64
	refused       bool
}

func destinationsOf(loads []load) (list []destination) {
	index := map[node.Target]int{}
	for _, l := range loads {
		if !node.Lasts(l.Spec) {
			continue
		}
		if _, known := index[l.Target]; !known {
			index[l.Target] = len(list)
			list = append(list, destination{alike: l.Alike})
		}
		d := &list[index[l.Target]]
		d.loads, d.probes, d.rate = append(d.loads, l), d.probes+l.Times, d.rate+l.Spec.Rate()*float64(l.Times)
		d.refused = d.refused || !l.shieldable || d.rate > fastest
	}
	return list
}

func shieldCost(loads []load, a Assumptions) (cost ShieldCost) {
	destinations, room := destinationsOf(loads), shield.MaxDestinations
	for _, d := range destinations {
		if d.refused {
			room = max(0, room-d.alike)
		}
	}
	// Which are past the limit is a matter of chance, so take the busiest.
	slices.SortStableFunc(destinations, func(a, b destination) int { return cmp.Compare(a.rate, b.rate) })
	var bare []load
	for _, d := range destinations {
		taken := min(d.alike, room)
		if d.refused {
			taken = 0
		}
		room -= taken
		cost.Shielded, cost.Unshielded = cost.Shielded+taken, cost.Unshielded+d.alike-taken
		reserved := shield.EntriesFor(d.probes)
		cost.ConntrackEntries += uint64(taken * reserved)
		// Each port in use keeps a socket: those of the entries, those that they replaced, and those that rest.
		cost.TimeWaitAtMost += uint64(taken * min(2*reserved+int(math.Ceil(d.rate*shield.MaxPorts/fastest)), shield.MaxPorts))
		for _, l := range d.loads {
			if l.Alike -= taken; l.Alike > 0 {
				bare = append(bare, l)
			}
		}
	}
	rest := a.cost(bare).Kubelet
	cost.ConntrackEntries += rest.ConntrackEntries + uint64(shield.SparesFor(cost.Shielded, *cmp.Or(a.ConntrackMax, new(uint64(math.MaxUint32)))))
	cost.TimeWaitAtMost += rest.TimeWaitNode + rest.TimeWaitEither
	cost.Worst = rest.Worst
	cost.Judgement = a.judge(cost.ConntrackEntries, cost.Worst)
	return cost
}
