package daemon

import (
	"time"

	"github.com/nolinger/nolinger/probe"
)

// starter is a prepared check.
type starter interface{ Start() }

// An entry is one probe. It is queued, running, or neither: inactive, held or removed.
type entry struct {
	spec  probe.Spec
	shard *shard
	check starter
	// once, if set, gets the result of the entry's only run, which is not recorded.
	once chan<- probe.Result
	// unclaimed belongs to the catalog: the Apply in progress has not met this spec.
	unclaimed bool

	// The rest is guarded by the shard's lock.
	removed    bool
	queueIndex int // -1 if not queued
	due        time.Time
	notBefore  time.Time // the end of the initial delay
	group      *group
	tracker    probe.Tracker
	last       probe.Result
	counts     Counts
	// stalledBefore is the shard's total of lost time when the current run began.
	stalledBefore time.Duration
	// incident is the last one that a run belonged to.
	incident *incident
}

func newEntry(spec probe.Spec) *entry {
	e := &entry{spec: spec, queueIndex: -1}
	e.tracker = probe.NewTracker(&e.spec)
	return e
}

func (e *entry) status() Status {
	e.shard.mu.Lock()
	defer e.shard.mu.Unlock()
	status := Status{Spec: &e.spec, State: e.tracker.State(), Last: e.last, Counts: e.counts}
	if e.last.Blame == probe.BlameNode && e.incident != nil {
		status.Last.Evidence = e.incident.evidence.Load() // it is gathered after the first result
	}
	return status
}

func (c *Counts) add(outcome probe.Outcome) {
	switch outcome {
	case probe.Success, probe.Warning:
		c.Success++
	case probe.Failure:
		c.Failure++
	case probe.Unknown:
		c.Unknown++
	}
}

// A group is the probes that wait for the same startup probes.
type group struct {
	members map[*entry]struct{}
	// starting counts the startup probes that can run and have not passed.
	starting int
}

// holdsGroupBack tells whether e counts in its group's starting.
func (e *entry) holdsGroupBack() bool {
	return e.spec.Kind == probe.Startup && e.spec.Inactive == "" && e.tracker.State() != probe.Success
}

// waitsForStartup is never true of a probe that has run: a startup probe that is
// added or edited later would freeze its state, and hide an outage.
func (e *entry) waitsForStartup() bool {
	return e.last.Outcome == "" && e.group != nil && e.group.starting > 0 && e.spec.Kind != probe.Startup
}

// queue orders entries by when they are due.
type queue []*entry

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].due.Before(q[j].due) }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].queueIndex, q[j].queueIndex = i, j
}

func (q *queue) Push(item any) {
	e, _ := item.(*entry)
	e.queueIndex = len(*q)
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last], e.queueIndex = nil, -1
	*q = (*q)[:last]
	return e
}
