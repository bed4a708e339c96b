package check

import (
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
		got := newChecker(t).Once(t.Context(), &probe.Spec{Protocol: probe.Exec, Command: c.command, Timeout: patience})
		if got.Outcome != c.outcome || !strings.Contains(got.Message, c.message) || got.Output != c.output {
			t.Errorf("%q: %+v", c.command, got.Result)
		}
	}
}

func TestCommandLeavesNothingRunning(t *testing.T) {
	got := newChecker(t).Once(t.Context(), &probe.Spec{Protocol: probe.Exec, Command: []string{"sh", "-c", "sleep 100 & echo $!"}, Timeout: patience})
	expect(t, got, probe.Success, probe.ReasonOK, probe.BlameNone)
	testlab.Eventually(t, "process "+got.Output+" to end", func() bool {
		stat, err := os.ReadFile("/proc/" + got.Output + "/stat")
		return got.Output != "" && (err != nil || strings.Contains(string(stat), ") Z "))
	})
}
