package bench

import "testing"

func TestSummaryJudgesNolingerAndSetsTheKubeletBesideIt(t *testing.T) {
	t.Parallel()
	good := Result{Name: "nolinger, abort", Verdict: pass, CPUCores: 0.02, Peak: Footprint{ConntrackEntries: new(uint64(100))}}
	bad := Result{Name: "nolinger, graceful", Verdict: fail, CPUCores: 0.03}
	kubelet := Result{Engine: "kubelet", Verdict: fail, CPUCores: 0.1, SecondsToExhaustion: new(59.0)}
	for want, runs := range map[string][]Result{
		"nolinger passed 1 of 1 run (at most 0.020 cores, 100 conntrack entries); the kubelet's way runs out of ports or entries after 59 s (0.100 cores).": {good, kubelet},
		`nolinger passed 1 of 2 runs (at most 0.030 cores, 100 conntrack entries), and failed "nolinger, graceful".`:                                        {good, bad},
		"nolinger passed 1 of 1 run (at most 0.020 cores, 100 conntrack entries); the comparison was cut short.":                                            {good},
	} {
		if got := summarize(runs, 2); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
