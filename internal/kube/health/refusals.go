package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nolinger/nolinger/internal/report/format"
	"github.com/nolinger/nolinger/internal/report/summary"
	"github.com/nolinger/nolinger/probe"
)

type refusal struct {
	since   time.Time
	message string
	// withdrawn tells that the empty list which follows each refusal has come. Another means that the pod wants no probes.
	withdrawn bool
}

type refusals struct {
	mu       sync.Mutex
	bySource map[string]refusal
}

// NoteRefusals wraps the Apply of a feed, so that pods whose probes are left out become a trouble.
func (m *Monitor) NoteRefusals(apply func(string, []probe.Spec) error) func(string, []probe.Spec) error {
	m.refusals.bySource = make(map[string]refusal)
	return func(source string, specs []probe.Spec) error {
		err := apply(source, specs)
		m.refusals.note(source, specs, err)
		return err
	}
}

func (r *refusals) note(source string, specs []probe.Spec, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch last, known := r.bySource[source]; {
	case err != nil:
		pod := source
		if len(specs) > 0 && specs[0].Container != nil {
			pod = "pod " + specs[0].Container.Namespace + "/" + specs[0].Container.Pod
		}
		r.bySource[source] = refusal{since: cmp.Or(last.since, time.Now()), message: fmt.Sprintf("%s: %v", pod, err)}
	case known && len(specs) == 0 && !last.withdrawn:
		last.withdrawn = true
		r.bySource[source] = last
	default:
		delete(r.bySource, source)
	}
}

// trouble quotes the oldest refusal, and is nil if there is none.
func (r *refusals) trouble() *summary.Trouble {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Collect(maps.Values(r.bySource))
	if len(all) == 0 {
		return nil
	}
	oldest := slices.MinFunc(all, func(a, b refusal) int { return a.since.Compare(b.since) })
	return &summary.Trouble{Headline: "The probes of " + format.Counted(uint64(len(all)), "pod") + " are left out", Since: oldest.since, Message: oldest.message}
}
