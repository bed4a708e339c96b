package node

import (
	"slices"
	"time"
)

// tableShares is who had the table's entries at one dump.
type tableShares struct {
	taken   time.Time
	live    uint64
	holders []Holder
}

// pastShares is two earlier dumps, of which the older is a trendSpan old once the dumps go back so far.
type pastShares struct{ older, newer tableShares }

func (h pastShares) with(now tableShares) pastShares {
	switch {
	case h.newer.taken.IsZero():
		return pastShares{now, now}
	case now.taken.Sub(h.newer.taken) >= trendSpan:
		return pastShares{h.newer, now}
	}
	return h
}

// atMost is the entries of a holder, or for one that is not listed the most that it can have had.
func (h tableShares) atMost(of Holder) uint64 {
	if i := slices.IndexFunc(h.holders, func(other Holder) bool { return other.Source == of.Source && other.Protocol == of.Protocol }); i >= 0 {
		return h.holders[i].Entries
	} else if len(h.holders) == listedHolders {
		return h.holders[listedHolders-1].Entries
	}
	return 0
}

// growerSince is the holder that made over half of all gains, or nil.
func (h tableShares) growerSince(before tableShares) *Holder {
	var grower *Holder
	var most, gains int64
	unlisted := int64(h.live) - int64(before.live)
	for i, holder := range h.holders {
		gain := int64(holder.Entries) - int64(before.atMost(holder))
		if gain > most {
			grower, most = &h.holders[i], gain
		}
		gains, unlisted = gains+max(gain, 0), unlisted-gain
	}
	if most < trendNoise || 2*most <= gains+max(unlisted, 0) {
		return nil
	}
	return grower
}
