package acceptance

import (
	"sync"
	"testing"
	"time"
)

const beatInterval = 50 * time.Millisecond

// pulse records when the test's own process got to run.
type pulse struct {
	mu    sync.Mutex
	beats []time.Time
}

func startPulse(t testing.TB) *pulse {
	p, ctx := new(pulse), t.Context()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(beatInterval) {
			p.mu.Lock()
			p.beats = append(p.beats, time.Now())
			p.mu.Unlock()
		}
	}()
	return p
}

// wasWeak tells that over a quarter of the beats of a time that is past were missed.
func (p *pulse) wasWeak(from time.Time, length time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var covered time.Duration
	for _, beat := range p.beats {
		if since := beat.Sub(from); since >= 0 && since < length {
			covered += beatInterval
		}
	}
	return covered < length*3/4
}
