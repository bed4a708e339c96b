package attempt

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

func TestCommandVerdicts(t *testing.T) {
	for _, c := range []struct {
		command []string
		outcome probe.Outcome
		message string
		output  string
	}{
		{[]string{"echo", "$HOME", "*"}, probe.Success, "exit status 0", "$HOME *"},
		{[]string{"cat"}, probe.Success, "exit status 0", ""},
		{[]string{"sh", "-c", `echo second >&2; printf 'first\033\n'; exit 7`}, probe.Failure, "exit status 7", "first? second"},
		{[]string{"sh", "-c", "kill -9 $$"}, probe.Failure, "signal: killed", ""},
		{[]string{"sh", "-c", "yes x | tr -d '\n' | head -c 1000000"}, probe.Success, "exit status 0", strings.Repeat("x", 256)},
		{[]string{"sh", "-c", "sleep 2 &"}, probe.Success, "exit status 0", ""},
		{[]string{"/no/such/program"}, probe.Unknown, "could not be run", ""},
	} {
		got := newChecker(t).Run(t.Context(), &probe.Spec{Protocol: probe.Exec, Command: c.command, Timeout: patience})
		if got.Outcome != c.outcome || !strings.Contains(got.Message, c.message) || got.Output != c.output {
			t.Errorf("%q: %+v", c.command, got.Result)
		}
	}
}

func TestCommandLeavesNothingRunning(t *testing.T) {
	got := newChecker(t).Run(t.Context(), &probe.Spec{Protocol: probe.Exec, Command: []string{"sh", "-c", "sleep 100 & echo $!"}, Timeout: patience})
	expect(t, got, probe.Success, probe.ReasonOK, probe.BlameNone)
	testlab.Eventually(t, "process "+got.Output+" to end", func() bool {
		stat, err := os.ReadFile("/proc/" + got.Output + "/stat")
		return got.Output != "" && (err != nil || strings.Contains(string(stat), ") Z "))
	})
}

func TestTooManyCommandsAreNotTheTargetsFault(t *testing.T) {
	checker := newChecker(t)
	checker.commands = make(chan struct{}, 1)
	quick := &probe.Spec{Protocol: probe.Exec, Command: []string{"true"}, Timeout: patience}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan Attempt)
	go func() {
		ended <- checker.Run(ctx, &probe.Spec{Protocol: probe.Exec, Command: []string{"sleep", "100"}, Timeout: patience})
	}()
	testlab.Eventually(t, "the slow command to start", func() bool { return len(checker.commands) == 1 })
	expect(t, checker.Run(t.Context(), quick), probe.Unknown, probe.ReasonInternal, probe.BlameNode)
	stop()
	<-ended
	expect(t, checker.Run(t.Context(), quick), probe.Success, probe.ReasonOK, probe.BlameNone)
}
