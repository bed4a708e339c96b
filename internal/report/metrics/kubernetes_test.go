package metrics

import (
	"strconv"
	"testing"
)

func TestExplainedFailuresStartAtZeroAndAreBounded(t *testing.T) {
	m := New("test", false)
	k := m.Kubernetes(func() bool { return true }, func() int { return 0 })
	scrape := func() map[string]float64 {
		gathered, err := m.registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		byPod := map[string]float64{}
		for _, family := range gathered {
			for _, series := range family.GetMetric() {
				if family.GetName() == explainedFailures.name {
					byPod[series.GetLabel()[3].GetValue()] = series.GetCounter().GetValue()
				}
			}
		}
		return byPod
	}
	for i := range 1000 {
		k.Explained("shop", "busy", "restart", "unknown")
		k.Explained("shop", strconv.Itoa(i), "restart", "unknown")
	}
	if first := scrape(); len(first) != maxExplained || first["busy"] != 0 {
		t.Errorf("the first scrape has %d series, and %v for the busy pod", len(first), first["busy"])
	}
	if next := scrape(); next["busy"] != 1000 || next["999"] != 1 || next["0"] != 0 {
		t.Errorf("the next has %v", next)
	}
}
