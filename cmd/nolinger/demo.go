package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/nolinger/nolinger/internal/bench"
	"github.com/nolinger/nolinger/internal/bench/lab"
	"github.com/nolinger/nolinger/internal/bench/load"
	"github.com/nolinger/nolinger/probe"
)

const (
	demoTargets = 300
	// On loopback the leftovers land in the machine's own tables, so the load is lighter.
	demoLoopbackTargets = 30
	demoPeriod          = 100 * time.Millisecond
	// Much longer, and the kubelet's way would fill a conntrack table.
	longestDemo  = time.Minute
	shortestDemo = time.Second
)

// demo is one load and what it cost each engine.
type demo struct {
	trial             bench.Trial
	kubelet, nolinger bench.Report
}

func newDemoCommand() *cobra.Command {
	var duration time.Duration
	command := &cobra.Command{
		Use:   "demo",
		Short: "Compare what probes leave behind, the kubelet's way and nolinger's",
		Long: `Probe built-in targets the kubelet's way and then nolinger's, and print what the
kernel holds after each. It needs no privilege. Each turn runs in network
namespaces that end with it, or on loopback where those are not allowed.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if duration < shortestDemo || duration > longestDemo {
				return usagef("--duration must be between %gs and %gs", shortestDemo.Seconds(), longestDemo.Seconds())
			}
			d, err := runDemo(command.Context(), duration, command.ErrOrStderr())
			if errors.Is(err, context.Canceled) {
				return errors.New("interrupted")
			} else if err != nil {
				return err
			}
			d.print(command.OutOrStdout())
			if d.nolinger.Probes == 0 || d.nolinger.Failures > 0 {
				return exitFailed
			}
			return nil
		},
	}
	command.Flags().DurationVar(&duration, "duration", 10*time.Second, "total time to probe, half for each way")
	return command
}

func runDemo(ctx context.Context, duration time.Duration, progress io.Writer) (d demo, err error) {
	d.trial = bench.Trial{
		Engine: load.Kubelet, Isolation: lab.Namespaces, Targets: demoTargets,
		Protocols: []probe.Protocol{probe.TCP, probe.HTTP}, Period: demoPeriod, Duration: duration / 2,
	}
	fmt.Fprintf(progress, "Probing the kubelet's way for %s...\n", d.trial.Duration)
	d.kubelet, err = bench.Run(ctx, d.trial)
	if errors.Is(err, lab.ErrNoNamespaces) {
		fmt.Fprintf(progress, "Using loopback and fewer targets: %v\n", err)
		d.trial.Isolation, d.trial.Targets = lab.Loopback, demoLoopbackTargets
		d.kubelet, err = bench.Run(ctx, d.trial)
	}
	if err != nil {
		return d, err
	}
	fmt.Fprintf(progress, "Probing nolinger's way for %s...\n", d.trial.Duration)
	d.trial.Engine = load.Nolinger
	if d.nolinger, err = bench.Run(ctx, d.trial); err != nil {
		return d, err
	}
	for _, why := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.kubelet.Missing, d.nolinger.Missing)))) {
		fmt.Fprintln(progress, "Not counting", why)
	}
	fmt.Fprintln(progress)
	return d, nil
}

func (d demo) print(out io.Writer) {
	const layout = "%-22s%15s%13s\n"
	row := func(name string, cell func(bench.Report) string) {
		fmt.Fprintf(out, layout, name, cell(d.kubelet), cell(d.nolinger))
	}
	fmt.Fprintf(out, "%d targets, TCP and HTTP, every %s for %s\n\n", d.trial.Targets, d.trial.Period, d.trial.Duration)
	fmt.Fprintf(out, layout, "", "kubelet's way", "nolinger")
	row("probes", func(r bench.Report) string { return grouped(r.Probes) })
	row("failures", func(r bench.Report) string { return grouped(r.Failures) })
	if d.kubelet.Unknown+d.nolinger.Unknown > 0 {
		row("no verdict", func(r bench.Report) string { return grouped(r.Unknown) })
	}
	row("ports held", func(r bench.Report) string { return kernelFigure(r.Ports) })
	row("TIME_WAIT, prober", func(r bench.Report) string { return kernelFigure(r.ProberTimeWait) })
	row("TIME_WAIT, targets", func(r bench.Report) string { return kernelFigure(r.TargetTimeWait) })
	row("conntrack entries", func(r bench.Report) string {
		if r.Conntrack == nil {
			return unavailableFigure
		}
		return grouped(r.Conntrack.Entries)
	})
	row("CPU per probe", func(r bench.Report) string {
		if r.Probes == 0 {
			return unavailableFigure
		}
		return fmt.Sprintf("%.0f µs", float64(r.CPU.Microseconds())/float64(r.Probes))
	})
	fmt.Fprintf(out, "\n%s\n", d.meaning())
}

// meaning says where the measured growth leads.
func (d demo) meaning() string {
	k, n := d.kubelet, d.nolinger
	switch {
	case k.Probes == 0 || n.Probes == 0:
		return "Too few probes finished to compare. Try a longer --duration."
	case k.Conntrack != nil && n.Conntrack != nil:
		return fmt.Sprintf("At this rate the kubelet's way %s.\nnolinger reuses its ports, and holds %.1f entries per target.",
			conntrackOutlook(*k.Conntrack, k.Elapsed), float64(n.Conntrack.Entries)/float64(d.trial.Targets))
	case k.ProberTimeWait != nil && n.ProberTimeWait != nil:
		return fmt.Sprintf("The kubelet's way left %s sockets waiting out a minute each; nolinger left %s.",
			grouped(*k.ProberTimeWait+*k.TargetTimeWait), grouped(*n.ProberTimeWait+*n.TargetTimeWait))
	}
	return "The kernel's figures cannot be read here, so only the CPU can be compared."
}

// conntrackOutlook extends a table's growth until its first entries expire.
func conntrackOutlook(table lab.Conntrack, elapsed time.Duration) string {
	perSecond := float64(table.Entries) / elapsed.Seconds()
	if level := uint64(perSecond * table.Lifetime.Seconds()); table.Max == 0 || level < table.Max {
		return fmt.Sprintf("would level off near %s conntrack entries", grouped(level))
	}
	return fmt.Sprintf("fills conntrack (%s entries) in %.0f s", grouped(table.Max), float64(table.Max)/perSecond)
}

const unavailableFigure = "unavailable"

func kernelFigure(figure *uint64) string {
	if figure == nil {
		return unavailableFigure
	}
	return grouped(*figure)
}

// grouped writes a number with commas between its thousands.
func grouped(n uint64) string {
	if n < 1000 {
		return strconv.FormatUint(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
