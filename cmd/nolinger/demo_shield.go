package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nolinger/nolinger/internal/report/format"
	"github.com/nolinger/nolinger/internal/shielddemo"
)

// shieldDemo is the same probes without the shield and with it.
type shieldDemo struct {
	period          time.Duration
	alone, shielded shielddemo.Result
}

func runShieldDemo(command *cobra.Command, duration time.Duration) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("demo --shield needs root, to make a cgroup and attach eBPF programs to it; run it with sudo")
	}
	d, progress := shieldDemo{period: duration / 2 / shielddemo.Rounds}, command.ErrOrStderr()
	// The shield goes first, so that a machine that cannot run it says so at once.
	fmt.Fprintf(progress, "Probing with the shield for %s...\n", duration/2)
	if d.shielded, err = shielddemo.Run(command.Context(), d.period, true); err != nil {
		return err
	}
	fmt.Fprintf(progress, "Probing without it for %s...\n\n", duration/2)
	if d.alone, err = shielddemo.Run(command.Context(), d.period, false); err != nil {
		return err
	}
	d.print(command.OutOrStdout())
	if d.shielded.Healthy.Restarted > 0 || d.shielded.Dead.Failures < d.shielded.Dead.Probes {
		return exitFailed
	}
	return nil
}

func (d shieldDemo) print(out io.Writer) {
	const layout = "%-28s%15s%17s\n"
	row := func(name string, cell func(shielddemo.Result) uint64) {
		fmt.Fprintf(out, layout, name, format.Count(cell(d.alone)), format.Count(cell(d.shielded)))
	}
	fmt.Fprintf(out, "%d healthy pods and a dead one, probed by HTTP every %s, with all %s ephemeral ports held\n\n",
		shielddemo.HealthyPods, d.period, format.Count(shielddemo.HeldPorts))
	fmt.Fprintf(out, layout, "", "kubelet's way", "with the shield")
	row("probes of healthy pods", func(r shielddemo.Result) uint64 { return r.Healthy.Probes })
	row("failures", func(r shielddemo.Result) uint64 { return r.Healthy.Failures })
	row("healthy pods to restart", func(r shielddemo.Result) uint64 { return r.Healthy.Restarted })
	row("dead pods to restart", func(r shielddemo.Result) uint64 { return r.Dead.Restarted })
	fmt.Fprintf(out, "\nThe kubelet restarts a pod after %d failures in a row.\n", shielddemo.Threshold)
	quote := func(who, failure string) {
		if failure != "" {
			fmt.Fprintf(out, "%s failed with %q.\n", who, strings.TrimSpace(failure[strings.LastIndex(failure, ":")+1:]))
		}
	}
	quote("Without the shield, healthy pods", d.alone.Healthy.Failure)
	quote("With it, healthy pods", d.shielded.Healthy.Failure)
	quote("With it, the dead pod", d.shielded.Dead.Failure)
}
