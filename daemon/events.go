package daemon

import (
	"context"
	"log/slog"
	"sync"

	"github.com/nolinger/nolinger/probe"
)

// eventBacklog is how far a subscriber may fall behind before it misses events.
const eventBacklog = 1024

// An Event is a change of a probe's state, or a new incident.
type Event struct {
	// Incident is set for a new incident; then Spec is nil.
	Incident *Incident
	// Spec must not be changed.
	Spec            *probe.Spec
	Previous, State probe.Outcome
	// Result is the one that brought the change. It has no Outcome if the container's status did.
	Result probe.Result
	// Missed counts the events before this one that the subscriber was too slow for.
	Missed int
}

// broadcast hands events to subscribers, and never waits for one.
type broadcast struct {
	mu     sync.Mutex
	missed map[chan Event]int
}

// Subscribe delivers events until ctx ends, and then closes the channel. A slow
// subscriber misses events, and never delays a probe.
func (d *Daemon) Subscribe(ctx context.Context) <-chan Event {
	b, events := &d.events, make(chan Event, eventBacklog)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.missed == nil {
		b.missed = make(map[chan Event]int)
	}
	b.missed[events] = 0
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.missed, events)
		close(events)
	})
	return events
}

func (b *broadcast) publish(event Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for events, missed := range b.missed {
		event.Missed = missed
		select {
		case events <- event:
			b.missed[events] = 0
		default:
			b.missed[events]++
		}
	}
}

// logEvents runs off the loops, so a blocked log delays no probe.
func logEvents(logger *slog.Logger, events <-chan Event) {
	for event := range events {
		if event.Missed > 0 {
			logger.Warn("state changes came too fast to log", "missed", event.Missed)
		}
		level := slog.LevelWarn
		switch {
		case event.Incident != nil:
			continue // it is logged where it cannot be missed
		case event.State == probe.Success && event.Previous == probe.Unknown:
			level = slog.LevelDebug // or each start would log every probe
		case event.State == probe.Success:
			level = slog.LevelInfo
		}
		logger.Log(context.Background(), level, "probe state changed", "probe", event.Spec.Name, "state", event.State,
			"previous", event.Previous, "reason", event.Result.Reason, "blame", event.Result.Blame, "message", event.Result.Message)
	}
}
