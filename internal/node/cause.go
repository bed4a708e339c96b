package node

import (
	"net/netip"
	"slices"

	"github.com/nolinger/nolinger/internal/report/finding"
)

// A Cause is what the findings say of one shortage, for those who report it elsewhere.
type Cause struct {
	// Message is the finding's, or empty if there is none.
	Message string
	// Holder is whom it names as holding what ran short, or empty if that is not known.
	Holder string
	// Destination is set if only the ports towards it ran short.
	Destination netip.AddrPort
}

// TableCause is about the conntrack table.
func TableCause(s *Snapshot) Cause {
	return s.gravest(func(f finding.Fact) bool { return f.Kind == finding.TableDrops || f.Kind == finding.EntriesInUse })
}

// PortsCause is about the node's own ports. If towards is valid, it leaves out what concerns only other destinations.
func PortsCause(s *Snapshot, towards netip.AddrPort) Cause {
	return s.gravest(func(f finding.Fact) bool {
		return slices.Contains(sharedPortKinds, f.Kind) || slices.Contains(destinationKinds, f.Kind) && (!towards.IsValid() || f.Destination == towards)
	})
}

var (
	destinationKinds = []finding.Kind{finding.PortsInUse, finding.NoPort}
	sharedPortKinds  = []finding.Kind{finding.NoPortBound}
)

// gravest prefers, of equally grave findings, one that names a holder.
func (s *Snapshot) gravest(about func(finding.Fact) bool) (best Cause) {
	gravity := Info.gravity()
	for _, fact := range s.facts {
		if !about(fact.Fact) || fact.severity.gravity() < gravity || fact.severity == Info {
			continue
		}
		if cause := CauseOf(s, fact.Fact); fact.severity.gravity() > gravity || best.Holder == "" && cause.Holder != "" {
			best, gravity = cause, fact.severity.gravity()
		}
	}
	return best
}

// CauseOf words a fact with the names that the snapshot has.
func CauseOf(s *Snapshot, fact finding.Fact) Cause {
	fact = s.named(fact)
	cause := Cause{Holder: fact.Culprit.String()}
	cause.Message, _ = fact.Words()
	if slices.Contains(destinationKinds, fact.Kind) {
		cause.Destination = fact.Destination
	}
	return cause
}
