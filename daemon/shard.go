package daemon

import (
	"container/heap"
	"sync"
	"time"

	"github.com/nolinger/nolinger/internal/check"
	"github.com/nolinger/nolinger/probe"
)

// A shard schedules the probes of one loop. It opens no socket itself.
// Its tick and complete run on the loop.
type shard struct {
	maxUnknown time.Duration
	clock      func() time.Time
	prepare    func(spec *probe.Spec, done func(check.Attempt)) starter
	guard      *guard
	observe    func(Run)
	publish    func(Event)
	wake       func()
	stopping   <-chan struct{}

	mu     sync.Mutex
	queue  queue
	groups map[string]*group
	stalls stallMeter
}

// add schedules new entries, spreading those of each period over it.
func (s *shard) add(entries []*entry) {
	counts := make(map[time.Duration]int)
	for _, e := range entries {
		if e.shard = s; e.spec.Inactive == "" {
			e.check = s.prepare(&e.spec, func(attempt check.Attempt) { s.complete(e, attempt) })
			counts[e.spec.Period]++
		}
	}
	s.mu.Lock()
	defer s.wake()
	defer s.mu.Unlock()
	now, placed := s.clock(), make(map[time.Duration]int)
	for _, e := range entries {
		s.join(e)
		if period := e.spec.Period; e.check != nil {
			e.notBefore = now.Add(e.spec.InitialDelay)
			e.due = e.notBefore.Add(startOffset(placed[period], counts[period], period))
			placed[period]++
			heap.Push(&s.queue, e)
		}
	}
}

func (s *shard) join(e *entry) {
	name := e.spec.Group
	if name == "" {
		return
	}
	if s.groups == nil {
		s.groups = make(map[string]*group)
	}
	if s.groups[name] == nil {
		s.groups[name] = &group{members: make(map[*entry]struct{})}
	}
	e.group = s.groups[name]
	e.group.members[e] = struct{}{}
	if e.holdsGroupBack() {
		e.group.starting++
	}
}

// remove forgets an entry. A run in progress ends by itself, unrecorded.
func (s *shard) remove(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.removed = true
	if e.queueIndex >= 0 {
		heap.Remove(&s.queue, e.queueIndex)
	}
	if e.group == nil {
		return
	}
	if e.holdsGroupBack() {
		e.group.starting--
	}
	if delete(e.group.members, e); len(e.group.members) == 0 {
		delete(s.groups, e.spec.Group)
	}
}

// tick starts one probe if any is due, and returns when to be called again.
func (s *shard) tick(now time.Time) time.Time {
	e, next := s.takeDue(now)
	if e != nil {
		e.check.Start()
	}
	return next
}

func (s *shard) takeDue(now time.Time) (due *entry, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stalled := s.stalls.reached(now)
	for len(s.queue) > 0 {
		e := s.queue[0]
		if e.due.After(now) {
			return nil, s.stalls.sleepUntil(e.due, now)
		}
		if !e.waitsForStartup() {
			heap.Pop(&s.queue)
			e.stalledBefore = stalled
			s.stalls.running++
			return e, s.stalls.sleepUntil(now, now)
		}
		e.due = e.due.Add(now.Sub(e.due).Truncate(e.spec.Period) + e.spec.Period)
		heap.Fix(&s.queue, 0)
	}
	return nil, s.stalls.sleepUntil(time.Time{}, now)
}

// complete records a run and schedules the next.
func (s *shard) complete(e *entry, attempt check.Attempt) {
	select {
	case <-s.stopping:
		return // our own shutdown cut it short
	default:
	}
	s.mu.Lock()
	s.stalls.running--
	lost := s.stalls.reached(attempt.Time.Add(attempt.Duration)) - e.stalledBefore
	s.mu.Unlock()
	result := s.guard.judge(attempt, e.spec.Timeout, lost)
	if e.once != nil {
		e.once <- result
		return
	}
	run, event, recorded := s.record(e, result)
	if recorded && s.observe != nil {
		s.observe(run)
	}
	if event.State != event.Previous {
		s.publish(event)
	}
}

func (s *shard) record(e *entry, result probe.Result) (_ Run, _ Event, recorded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.removed {
		return Run{}, Event{}, false
	}
	now := result.Time.Add(result.Duration)
	if result.Blame == probe.BlameNode {
		e.incident = s.guard.incidents.count(e.spec.Name, e.incident, result)
		result.Evidence = e.incident.evidence.Load()
	}
	run := Run{Spec: &e.spec, Result: result, Lag: result.Time.Sub(e.due)}
	previous, heldBack := e.tracker.State(), e.holdsGroupBack()
	e.tracker.Record(result, s.maxUnknown)
	e.last = result
	e.counts.add(result.Outcome)
	if !e.tracker.Held() {
		// The rate is fixed. After an overrun one run follows at once, and the others are lost.
		gap := max(now.Sub(e.due).Truncate(e.spec.Period), e.spec.Period)
		run.Skipped = uint64(gap/e.spec.Period - 1)
		e.counts.Skipped += run.Skipped
		e.due = e.due.Add(max(gap, s.guard.leastGap(&e.spec, result)))
		heap.Push(&s.queue, e)
	}
	if e.group != nil && heldBack && !e.holdsGroupBack() {
		s.started(e.group, now)
	}
	return run, Event{Spec: &e.spec, Previous: previous, State: e.tracker.State(), Result: result}, true
}

// started notes a startup probe's pass. As under the kubelet, readiness is then asked at once.
func (s *shard) started(g *group, now time.Time) {
	if g.starting--; g.starting > 0 {
		return
	}
	for e := range g.members {
		if e.spec.Kind == probe.Readiness && e.queueIndex >= 0 && !e.notBefore.After(now) {
			e.due = now
			heap.Fix(&s.queue, e.queueIndex)
		}
	}
}
