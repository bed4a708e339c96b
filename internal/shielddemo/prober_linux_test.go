package shielddemo

import (
	"testing"

	"github.com/nolinger/nolinger/internal/kubelet"
	"github.com/nolinger/nolinger/probe"
)

func TestOnlyFailuresInARowRestartAPod(t *testing.T) {
	var got Tally
	for _, pod := range []string{".....", "xx.xx", ".xxx.", "xxxxxx"} {
		var verdicts []kubelet.Verdict
		for _, run := range pod {
			verdict := kubelet.Verdict{Outcome: probe.Success}
			if run == 'x' {
				verdict = kubelet.Verdict{Outcome: probe.Failure, Output: "refused"}
			}
			verdicts = append(verdicts, verdict)
		}
		got.add(verdicts)
	}
	if want := (Tally{Probes: 21, Failures: 13, Restarted: 2, Failure: "refused"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
