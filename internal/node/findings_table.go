package node

import (
	"net/netip"

	"github.com/nolinger/nolinger/internal/report/finding"
)

func (s *Snapshot) findFullTable(in findingInputs) {
	table, limit := s.Conntrack, orZero(s.Conntrack.Max)
	if in.refused {
		s.add(Critical, finding.Fact{Kind: finding.TableDrops, Count: orZero(table.Drops), Limit: limit})
	} else if in.dropped {
		s.add(Warning, finding.Fact{Kind: finding.RaceDrops, Count: orZero(table.Drops)})
	}
	if table.Entries == nil || limit == 0 {
		return
	}
	fact := finding.Fact{Kind: finding.EntriesInUse, Count: *table.Entries, Limit: limit, SecondsLeft: clone(table.SecondsToExhaustion)}
	for state, count := range table.States {
		if count > fact.Count/2 {
			fact.Detail = state
		}
	}
	if severity := grade(fact.Count, limit, fact.SecondsLeft); severity != OK {
		s.add(severity, fact)
	}
}

// NameHolders sets the pod of each holder, and so the name that the findings give.
// podAt returns "namespace/name", or nothing. The node's own addresses are not asked for.
func NameHolders(s *Snapshot, podAt func(netip.Addr) string) {
	for i, holder := range s.Conntrack.Holders {
		if !holder.Local {
			s.Conntrack.Holders[i].Pod = podAt(holder.Source)
		}
	}
	s.show()
}
