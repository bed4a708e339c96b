package node

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/nolinger/nolinger/internal/report/finding"
)

const (
	// defaultRange is the size of the kernel's default, 32768 to 60999.
	defaultRange = 28232
	// reportedDestinations caps the findings of one kind.
	reportedDestinations = 3
)

// findingInputs is what findings need beyond the snapshot.
type findingInputs struct {
	capacity     uint64
	reusing      bool // tcp_tw_reuse is 1, with timestamps
	failed       bool // lately; see Sample
	noDescriptor bool
}

type gradedFact struct {
	severity Verdict
	finding.Fact
}

func (v Verdict) gravity() int { return slices.Index([]Verdict{Info, Warning, Critical}, v) }

// judge sets the findings and the verdict, and reports whether a limit is near.
func (s *Snapshot) judge(in findingInputs) (nearLimit bool) {
	s.findFullDestinations(in)
	s.findFailures(in)
	s.findFullTable()
	nearLimit = len(s.facts) > 0
	s.findNarrowRange(in)
	for _, name := range s.DataPaths {
		s.add(Warning, finding.Fact{Kind: finding.ForeignTable, Detail: name})
	}
	s.Verdict = OK
	if s.Ports.TimeWait == nil {
		s.Verdict = Unknown
	}
	for _, fact := range s.facts {
		if fact.severity != Info && fact.severity.gravity() > s.Verdict.gravity() {
			s.Verdict = fact.severity
		}
	}
	// Another namespace runs out of its own ports, not of ours.
	s.findFullNamespaces()
	s.findBlindSpots(in)
	s.show()
	return nearLimit
}

func (s *Snapshot) add(severity Verdict, fact finding.Fact) {
	s.facts = append(slices.Clip(s.facts), gradedFact{severity, fact})
}

// show makes Findings from the facts, and is the only writer of it.
func (s *Snapshot) show() {
	s.Findings = make([]Finding, len(s.facts))
	for i, fact := range s.facts {
		fact.Culprit.Pod = cmp.Or(s.PodNames[fact.Culprit.Pod], fact.Culprit.Pod)
		s.Findings[i] = Word(fact.severity, fact.Fact)
	}
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(b.Severity.gravity(), a.Severity.gravity()) })
}

// Word makes a finding of a fact.
func Word(severity Verdict, fact finding.Fact) Finding {
	message, fix := fact.Words()
	return Finding{severity, message, fix}
}

// Warn adds findings about nolinger itself, which leave the verdict alone.
// It and [NamePods] are no methods, since those of a Snapshot are public.
func Warn(s Snapshot, facts ...finding.Fact) Snapshot {
	for _, fact := range facts {
		if fact.Kind == finding.HoldingBack {
			fact.Count = round(100 * NearlyFull.ends)
		}
		s.add(Warning, fact)
	}
	s.show()
	return s
}

// NamePods sets PodNames, and so the names that the findings give.
func NamePods(s *Snapshot, byUID map[string]string) {
	s.PodNames = byUID
	s.show()
}

// Fullest describes the limit that is nearest, if that is at the level; held is as for [Level.Holds].
func Fullest(s *Snapshot, level Level, held bool) (fact finding.Fact, reached bool) {
	var used, limit uint64 = 0, 1
	if table := s.Conntrack; table.Entries != nil && orZero(table.Max) > 0 {
		used, limit = *table.Entries, *table.Max
		fact = s.entriesInUse()
	}
	for _, d := range s.Ports.Destinations {
		if share(d.Used-d.Reusable, d.Capacity) > share(used, limit) {
			used, limit, fact = d.Used-d.Reusable, d.Capacity, s.portsInUse(d)
		}
	}
	return fact, level.Holds(used, limit, held)
}

// culprit is the heaviest consumer that mostly dials an address.
func culprit(consumers []Consumer, own bool, address netip.AddrPort) finding.Culprit {
	for _, c := range consumers {
		if c.OwnNamespace == own && c.Destination == address && (c.HeldPorts == nil || *c.HeldPorts+c.AllocationFailures > 0) {
			return finding.Culprit{Name: c.Name, Cgroup: c.Cgroup, Pod: c.Pod}
		}
	}
	return finding.Culprit{}
}

func (s *Snapshot) portsInUse(d Destination) finding.Fact {
	return finding.Fact{Kind: finding.PortsInUse, Destination: d.Address, Count: d.Used, Limit: d.Capacity, Culprit: culprit(s.Consumers, true, d.Address)}
}

func (s *Snapshot) findFullDestinations(in findingInputs) {
	for _, d := range s.Ports.Destinations {
		if severity := grade(d.Used-d.Reusable, d.Capacity, d.SecondsToExhaustion); severity != OK && len(s.facts) < reportedDestinations {
			fact := s.portsInUse(d)
			fact.SecondsLeft, fact.Reusing = clone(d.SecondsToExhaustion), in.reusing
			s.add(severity, fact)
		}
	}
}

func (s *Snapshot) findFailures(in findingInputs) {
	if !in.failed {
		return
	}
	var worst Destination
	for _, d := range s.Ports.Destinations {
		if orZero(d.AllocationFailures) > orZero(worst.AllocationFailures) {
			worst = d
		}
	}
	fact := finding.Fact{Kind: finding.NoPortBound, Destination: worst.Address, Count: orZero(s.Ports.AllocationFailures), Reusing: in.reusing}
	if worst.Address.IsValid() {
		fact.Culprit = culprit(s.Consumers, true, worst.Address)
		if HalfFull.Reached(worst.Used, worst.Capacity) {
			fact.Kind = finding.NoPort
		}
	}
	s.add(Critical, fact)
}

func (s *Snapshot) findNarrowRange(in findingInputs) {
	if s.Ports.Range == nil {
		return
	}
	size := uint64(s.Ports.Range[1]-s.Ports.Range[0]) + 1
	if size < defaultRange/2 {
		s.add(Info, finding.Fact{Kind: finding.NarrowRange, Range: *s.Ports.Range, Count: size/timeWaitSeconds + 1})
	}
	if reserved := (finding.Fact{Kind: finding.ReservedPorts, Count: size - in.capacity, Limit: size}); in.capacity == 0 {
		s.add(Critical, reserved)
	} else if reserved.Count > size/10 {
		s.add(Info, reserved)
	}
}

func (s *Snapshot) findFullNamespaces() {
	most := len(s.facts) + reportedDestinations
	for _, namespace := range s.Namespaces {
		for _, d := range namespace.Destinations {
			fact := finding.Fact{Namespace: namespace.ID, Destination: d.Address, Culprit: culprit(namespace.Consumers, false, d.Address)}
			switch {
			case len(s.facts) == most:
				return
			case d.Used != nil && grade(*d.Used-*d.Reusable, *d.Capacity, d.SecondsToExhaustion) != OK:
				fact.Kind, fact.Count, fact.Limit, fact.SecondsLeft = finding.NamespacePortsInUse, *d.Used, *d.Capacity, clone(d.SecondsToExhaustion)
				s.add(Warning, fact)
			case d.Used == nil && d.AllocationFailures > 0:
				fact.Kind, fact.Count = finding.NamespaceNoPort, d.AllocationFailures
				s.add(Warning, fact)
			}
		}
	}
}

func (s *Snapshot) findBlindSpots(in findingInputs) {
	note := func(kind finding.Kind, holds bool) {
		if holds {
			s.add(Info, finding.Fact{Kind: kind})
		}
	}
	note(finding.NoDescriptor, in.noDescriptor)
	if in.noDescriptor {
		return // every other fix here would be a guess
	}
	note(finding.PortsUnseen, s.Ports.TimeWait == nil)
	note(finding.ConnectsUnseen, s.Ports.Connects == nil)
	note(finding.NewEntriesUnseen, s.Ports.Connects != nil && s.Conntrack.NewEntries == nil)
	note(finding.TableUnseen, s.Conntrack.Entries == nil)
	note(finding.DropsUnseen, s.Conntrack.Entries != nil && s.Conntrack.Drops == nil)
	note(finding.NamespacesUnseen, slices.ContainsFunc(s.Namespaces, func(n Namespace) bool { return len(n.Destinations) > 0 && n.Destinations[0].Used == nil }))
	note(finding.CgroupsUnseen, len(s.Consumers) > 0 && !slices.ContainsFunc(s.Consumers, func(c Consumer) bool { return c.Cgroup != "" }))
	if lost := orZero(s.Overflow.Destinations) + orZero(s.Overflow.Consumers); lost > 0 {
		s.add(Info, finding.Fact{Kind: finding.LostKeys, Count: lost})
	}
}
