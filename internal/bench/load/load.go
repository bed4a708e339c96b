// Package load runs a set of probes on schedule, with either engine.
package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/kubelet"
	"github.com/nolinger/nolinger/probe"
)

// Engine names a way to probe.
type Engine string

// The engines.
const (
	Kubelet  Engine = "kubelet"
	Nolinger Engine = "nolinger"
)

// A Load is an engine that is set up, so that what Run costs is the probing.
type Load interface {
	// Run probes specs, which have their defaults, until ctx ends.
	Run(ctx context.Context, specs []probe.Spec) error
	// Close releases the ports that the engine keeps between probes.
	Close() error
}

// New sets up an engine. observe gets every run, from many goroutines.
func New(engine Engine, observe func(daemon.Run)) (Load, error) {
	switch engine {
	case Kubelet:
		return kubeletLoad{kubelet.New(), observe}, nil
	case Nolinger:
		return newDaemonLoad(observe)
	}
	return nil, fmt.Errorf("unknown engine %q", engine)
}

type daemonLoad struct {
	daemon *daemon.Daemon
	stop   context.CancelFunc
	ended  chan error
}

func newDaemonLoad(observe func(daemon.Run)) (Load, error) {
	d, err := daemon.New(daemon.Options{Observe: observe})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := daemonLoad{d, stop, make(chan error, 1)}
	go func() { l.ended <- d.Run(ctx) }()
	return l, nil
}

func (l daemonLoad) Run(ctx context.Context, specs []probe.Spec) error {
	const source = "load"
	err := l.daemon.Apply(source, specs)
	if err == nil {
		<-ctx.Done()
	}
	return errors.Join(err, l.daemon.Apply(source, nil))
}

func (l daemonLoad) Close() error {
	l.stop()
	return <-l.ended
}

// kubeletLoad gives each probe a goroutine and a ticker, as the kubelet does.
type kubeletLoad struct {
	prober  *kubelet.Prober
	observe func(daemon.Run)
}

func (kubeletLoad) Close() error { return nil }

func (l kubeletLoad) Run(ctx context.Context, specs []probe.Spec) error {
	var workers sync.WaitGroup
	for i := range specs {
		workers.Go(func() { l.work(ctx, &specs[i]) })
	}
	workers.Wait()
	return nil
}

func (l kubeletLoad) work(ctx context.Context, spec *probe.Spec) {
	var due time.Time
	select {
	case due = <-time.After(rand.N(spec.Period)):
	case <-ctx.Done():
		return
	}
	ticker := time.NewTicker(spec.Period)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// A probe that has begun is never cut short, which would fail it.
		result := l.round(context.WithoutCancel(ctx), spec)
		l.observe(daemon.Run{Spec: spec, Result: result, Lag: result.Time.Sub(due)})
		select {
		case due = <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// round repeats an attempt that ends in an error, but not one that fails.
func (l kubeletLoad) round(ctx context.Context, spec *probe.Spec) probe.Result {
	const attempts = 3
	result := probe.Result{Outcome: probe.Unknown, Time: time.Now()}
	for i := 0; i < attempts && result.Outcome == probe.Unknown; i++ {
		result.Outcome = l.prober.Probe(ctx, spec).Outcome
	}
	result.Duration = time.Since(result.Time)
	return result
}
