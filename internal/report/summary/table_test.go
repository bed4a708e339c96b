package summary

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

func parse(t *testing.T, values url.Values) Query {
	t.Helper()
	query, err := ParseQuery(values)
	if err != nil {
		t.Fatal(err)
	}
	return query
}

func TestTablePagesByStandingAndThenByName(t *testing.T) {
	probes := make([]daemon.Status, 120)
	for i := range probes {
		outcome := []probe.Outcome{probe.Success, probe.Failure}[i/60]
		probes[i] = daemon.Status{Spec: &probe.Spec{Name: fmt.Sprintf("P%03d", i)}, State: outcome, Last: probe.Result{Outcome: outcome}}
	}
	for _, c := range []struct {
		search string
		page   int
		want   string
	}{
		{"", 0, "page 0 of 120: 50 from P060 to P109"},
		{"", 1, "page 1 of 120: 50 from P110 to P039"},
		{"", 99, "page 2 of 120: 20 from P040 to P059"},
		{"p11", -1, "page 0 of 10: 10 from P110 to P119"},
		{"PASSING  p05", 0, "page 0 of 10: 10 from P050 to P059"},
		{"passing p11", 3, "page 0 of 0: 0"},
	} {
		shown := List(slices.Values(probes), parse(t, url.Values{"q": {c.search}, "page": {fmt.Sprint(c.page)}}))
		got := fmt.Sprintf("page %d of %d: %d", shown.Page, shown.Found, len(shown.Rows))
		if rows := shown.Rows; len(rows) > 0 {
			got += " from " + rows[0].Name + " to " + rows[len(rows)-1].Name
		}
		if got != c.want || shown.Standings["failing"] != 60 || shown.Total != 120 {
			t.Errorf("%+v gave %s and %v", c, got, shown.Standings)
		}
	}
}
