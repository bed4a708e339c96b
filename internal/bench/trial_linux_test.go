package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/bench/lab"
	"github.com/nolinger/nolinger/internal/bench/load"
	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != lab.Command {
		m.Run()
	} else if err := Serve(context.Background(), lab.Role(os.Args[2]), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func smallTrial(engine load.Engine, isolation lab.Isolation) Trial {
	return Trial{engine, isolation, 10, []probe.Protocol{probe.TCP, probe.HTTP}, 20 * time.Millisecond, time.Second}
}

func children(pid string) (pids []string) {
	all, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range all {
		if status, _ := os.ReadFile(file); strings.Contains(string(status), "\nPPid:\t"+pid+"\n") {
			pids = append(pids, filepath.Base(filepath.Dir(file)))
		}
	}
	return pids
}

func TestFootprintAgreesWithSSAndConntrack(t *testing.T) {
	testlab.NeedRoot(t)
	nsenter := testlab.NeedProgram(t, "nsenter")
	ss, conntrack := testlab.NeedProgram(t, "ss"), testlab.NeedProgram(t, "conntrack")
	for _, engine := range []load.Engine{load.Kubelet, load.Nolinger} {
		t.Run(string(engine), func(t *testing.T) {
			process, err := lab.Start(t.Context(), lab.Prober, lab.Namespaces)
			if err != nil {
				t.Fatal(err)
			}
			defer process.Stop()
			a, err := lab.Ask[answer](process, smallTrial(engine, lab.Namespaces))
			if err != nil || a.Error != "" || a.Report.Missing != nil || a.Report.Probes == 0 {
				t.Fatalf("got %+v, %v", a, err)
			}
			prober := children(fmt.Sprint(os.Getpid()))[0]
			target := children(prober)[0]
			agree := func(name string, got uint64, pid string, witness ...string) {
				want := countLines(t, nsenter, append([]string{"-n", "-t", pid}, witness...))
				t.Logf("%s: %d, and by the witness %d", name, got, want)
				// Each target may have had one probe under way as the figures were read.
				if difference := int(got) - want; max(difference, -difference) > 10 {
					t.Errorf("%s disagrees", name)
				}
			}
			agree("prober's TIME_WAIT", *a.Report.ProberTimeWait, prober, ss, "-Htan", "state", "time-wait")
			agree("target's TIME_WAIT", *a.Report.TargetTimeWait, target, ss, "-Htan", "state", "time-wait")
			agree("conntrack", a.Report.Conntrack.Entries, prober, conntrack, "-L")
		})
	}
}

func countLines(t *testing.T, program string, args []string) int {
	out, err := exec.CommandContext(t.Context(), program, args...).Output()
	if err != nil {
		t.Fatal(args, err)
	}
	return strings.Count(string(out), "\n")
}

func TestLoopbackCountsOnlyItsOwnSockets(t *testing.T) {
	// The second lab begins among the first one's leftovers.
	for range 2 {
		r, err := Run(t.Context(), smallTrial(load.Kubelet, lab.Loopback))
		if err != nil {
			t.Fatal(err)
		}
		waiting := *r.ProberTimeWait + *r.TargetTimeWait
		// Both ends wait after a simultaneous close, so a probe may leave two.
		if r.Failures > 0 || r.Conntrack != nil || waiting < r.Probes/2 || *r.ProberTimeWait > r.Probes || *r.Ports > r.Probes || *r.Ports == 0 {
			t.Errorf("%d ports and %d in TIME_WAIT after %+v", *r.Ports, waiting, r)
		}
	}
}

func TestCancelEndsEveryProcess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	trial := smallTrial(load.Nolinger, lab.Loopback)
	trial.Duration = time.Minute
	ended := make(chan error, 1)
	go func() {
		_, err := Run(ctx, trial)
		ended <- err
	}()
	var pids []string
	testlab.Eventually(t, "the lab's processes", func() bool {
		if pids = children(fmt.Sprint(os.Getpid())); len(pids) == 1 {
			pids = append(pids, children(pids[0])...)
		}
		return len(pids) == 2
	})
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	for _, pid := range pids {
		if _, err := os.Stat("/proc/" + pid); err == nil {
			t.Errorf("process %s is still there", pid)
		}
	}
}

func TestLabRefusesANamespaceInUse(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	if _, err := lab.Open(t.Context(), lab.Namespaces, 1); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}
}
