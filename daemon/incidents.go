package daemon

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nolinger/nolinger/probe"
)

const (
	maxIncidents = 100
	// quietFor ends an incident; the same cause after that is a new one.
	quietFor    = time.Minute
	maxExamples = 5
)

// An Incident is a spell of node trouble with one cause, however many probes it hit.
type Incident struct {
	// ID counts from 1 in each daemon.
	ID      uint64       `json:"id"`
	Reason  probe.Reason `json:"reason"`
	Message string       `json:"message"`
	// Started and LastSeen are the first and the latest sign of it. It ends after a quiet minute.
	Started  time.Time `json:"started"`
	LastSeen time.Time `json:"last_seen"`
	// Results counts the runs that it made unknown, and Probes their probes. Both
	// are zero if it hit only other processes.
	Results uint64 `json:"results"`
	Probes  int    `json:"probes"`
	// Examples names the first few of those probes.
	Examples []string `json:"examples"`
	// Evidence is from its start, and nil for the moment that gathering it takes.
	Evidence *probe.Evidence `json:"evidence"`
}

type incident struct {
	Incident // guarded by the log's lock
	evidence atomic.Pointer[probe.Evidence]
}

// incidentLog is the recent incidents, oldest first.
type incidentLog struct {
	opened chan *incident // those that still need evidence

	mu     sync.Mutex
	recent []*incident
	lastID uint64
}

// note records a sign of trouble, and returns the incident that it belongs to.
func (l *incidentLog) note(reason probe.Reason, message string, at time.Time) *incident {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, open := range slices.Backward(l.recent) {
		if open.Reason == reason && at.Sub(open.LastSeen) < quietFor {
			if at.After(open.LastSeen) {
				open.LastSeen = at
			}
			return open
		}
	}
	l.lastID++
	opened := &incident{Incident: Incident{ID: l.lastID, Reason: reason, Message: message, Started: at, LastSeen: at, Examples: []string{}}}
	if len(l.recent) == maxIncidents {
		// The one that went quiet first makes room, so one that goes on is never split.
		quietest := slices.MinFunc(l.recent, func(a, b *incident) int { return a.LastSeen.Compare(b.LastSeen) })
		l.recent = slices.DeleteFunc(l.recent, func(i *incident) bool { return i == quietest })
	}
	l.recent = append(l.recent, opened)
	select {
	case l.opened <- opened:
	default: // the log is blocked, and probes must not wait for it
	}
	return opened
}

// count adds a probe's result to its incident; it keeps the entry's incidents up to date.
func (l *incidentLog) count(e *entry, result probe.Result) *incident {
	current := l.note(result.Reason, result.Message, result.Time.Add(result.Duration))
	l.mu.Lock()
	defer l.mu.Unlock()
	current.Results++
	isNew := !slices.Contains(e.incidents, current)
	e.incidents = append(slices.DeleteFunc(e.incidents, func(i *incident) bool { return i.Reason == current.Reason }), current)
	if isNew {
		if current.Probes++; len(current.Examples) < maxExamples {
			current.Examples = append(current.Examples, e.spec.Name)
		}
	}
	return current
}

// view copies an incident. The caller holds the log's lock.
func (i *incident) view() Incident {
	view := i.Incident
	view.Started, view.LastSeen = view.Started.UTC(), view.LastSeen.UTC()
	view.Examples, view.Evidence = slices.Clone(view.Examples), i.evidence.Load()
	return view
}

// Incidents returns the last hundred incidents, newest first.
func (d *Daemon) Incidents() []Incident {
	l := &d.guard.incidents
	l.mu.Lock()
	defer l.mu.Unlock()
	views := make([]Incident, 0, len(l.recent))
	for _, i := range slices.Backward(l.recent) {
		views = append(views, i.view())
	}
	return views
}
