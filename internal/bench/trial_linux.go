// Package bench measures what an engine's probes cost, each time in a fresh lab.
//
// A lab's processes are copies of the running binary, so a program that calls
// [Run] must answer the subcommand [lab.Command] by calling [Serve].
package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/bench/lab"
	"github.com/nolinger/nolinger/internal/bench/load"
	"github.com/nolinger/nolinger/probe"
)

// A Trial is one engine under one load.
type Trial struct {
	Engine    load.Engine
	Isolation lab.Isolation
	// Targets each get one probe, whose protocol is the next of Protocols.
	Targets          int
	Protocols        []probe.Protocol
	Period, Duration time.Duration
}

// A Report is what a trial cost.
type Report struct {
	// Probes counts finished runs, Failures and Unknown among them.
	Probes, Failures, Unknown uint64
	Elapsed                   time.Duration
	// CPU is the prober process's user and system time while it probed. It
	// includes the target's network stack, which runs on the sender's time.
	CPU time.Duration
	// Footprint is read as the probing stops, with the engine still open.
	lab.Footprint
}

// answer carries a report or an error out of the prober process.
type answer struct {
	Report       Report
	Error        string
	NoNamespaces bool
}

// Run builds a lab, runs a trial in it and removes it. The error is
// [lab.ErrNoNamespaces] if the trial needs them and cannot have them.
func Run(ctx context.Context, trial Trial) (Report, error) {
	prober, err := lab.Start(ctx, lab.Prober, trial.Isolation)
	var a answer
	if err == nil {
		defer prober.Stop()
		a, err = lab.Ask[answer](prober, trial)
	}
	switch {
	case ctx.Err() != nil:
		return Report{}, ctx.Err()
	case a.NoNamespaces:
		return Report{}, fmt.Errorf("%w%s", lab.ErrNoNamespaces, strings.TrimPrefix(a.Error, lab.ErrNoNamespaces.Error()))
	case a.Error != "":
		return Report{}, errors.New(a.Error)
	}
	return a.Report, err
}

// Serve is the whole life of one of a lab's processes.
func Serve(ctx context.Context, role lab.Role, stdin io.Reader, stdout io.Writer) error {
	switch role {
	case lab.Target:
		return lab.ServeTarget(ctx, stdin, stdout)
	case lab.Prober:
		return serveProber(ctx, stdin, stdout)
	}
	return fmt.Errorf("unknown role %q", role)
}

// serveProber keeps the lab up after its answer, until the parent has done with it.
func serveProber(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	ctx, trial, err := lab.Receive[Trial](ctx, stdin)
	if err != nil {
		return err
	}
	var a answer
	l, err := lab.Open(ctx, trial.Isolation, trial.Targets)
	if err == nil {
		defer l.Close()
		a.Report, err = trial.measure(ctx, l)
	}
	if err != nil {
		a.Error, a.NoNamespaces = err.Error(), errors.Is(err, lab.ErrNoNamespaces)
	}
	if err := json.NewEncoder(stdout).Encode(a); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (t Trial) measure(ctx context.Context, l *lab.Lab) (Report, error) {
	if len(t.Protocols) == 0 || t.Period < probe.MinPeriod {
		return Report{}, fmt.Errorf("a trial needs a protocol, and a period of at least %s", probe.MinPeriod)
	}
	var runs tally
	engine, err := load.New(t.Engine, runs.observe)
	if err != nil {
		return Report{}, err
	}
	specs := t.specs(l.Targets)
	ctx, cancel := context.WithTimeout(ctx, t.Duration)
	defer cancel()
	began, spent := time.Now(), cpuTime()
	err = engine.Run(ctx, specs)
	report := Report{
		Elapsed: time.Since(began), CPU: cpuTime() - spent,
		Failures: runs.failures.Load(), Unknown: runs.unknown.Load(), Probes: runs.all.Load(),
	}
	report.Footprint = l.Footprint()
	return report, errors.Join(err, engine.Close())
}

func (t Trial) specs(targets []netip.AddrPort) []probe.Spec {
	specs := make([]probe.Spec, len(targets))
	for i, target := range targets {
		specs[i] = probe.Spec{
			Name: target.String(), Protocol: t.Protocols[i%len(t.Protocols)],
			Host: target.Addr().String(), Port: target.Port(), Period: t.Period,
		}.WithDefaults()
	}
	return specs
}

type tally struct{ all, failures, unknown atomic.Uint64 }

func (t *tally) observe(run daemon.Run) {
	t.all.Add(1)
	switch run.Result.Outcome {
	case probe.Failure:
		t.failures.Add(1)
	case probe.Unknown:
		t.unknown.Add(1)
	default:
	}
}

func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
