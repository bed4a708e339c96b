package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

func TestEventsNamePods(t *testing.T) {
	names := &namer{read: func() conntrack.Snapshot { return conntrack.Snapshot{PodNames: map[string]string{"uid-1": "shop/web"}} }}
	evidence := &probe.Evidence{Consumers: []probe.Consumer{{Pod: "uid-1"}, {Pod: "uid-2"}}}
	for _, event := range []daemon.Event{
		{Incident: &daemon.Incident{Evidence: evidence}},
		{Spec: new(probe.Spec), Result: probe.Result{Outcome: probe.Unknown, Evidence: evidence}},
	} {
		var stream strings.Builder
		must(t, writeEvent(&stream, event, names))
		if text := stream.String(); !strings.Contains(text, `"pod":"shop/web"`) || !strings.Contains(text, `"pod":"uid-2"`) {
			t.Error(text)
		}
	}
	if evidence.Consumers[0].Pod != "uid-1" {
		t.Error("the shared evidence was changed")
	}
}

// crypto/x509 takes a date with a zone, so one can fall outside the years that JSON has.
func TestNoCertificateDateBreaksTheList(t *testing.T) {
	for _, date := range []string{"99991231235959-0100", "00000101000000+0100"} {
		expiry, err := time.Parse("20060102150405Z0700", date)
		must(t, err)
		_, err = json.Marshal(lastResult(probe.Result{Outcome: probe.Success, CertificateExpiry: expiry}, nil))
		must(t, err)
	}
}

func TestTablePagesByStandingAndThenByName(t *testing.T) {
	specs := make([]probe.Spec, 120)
	for i := range specs {
		specs[i] = probe.Spec{Name: fmt.Sprintf("P%03d", i), Protocol: probe.TCP, Host: "127.0.0.1", Port: 1, InitialDelay: time.Hour}
		if i < 60 {
			specs[i].Inactive = "on purpose"
		}
	}
	s := startServer(t, NewHandler(startDaemon(t, specs...)))
	for query, want := range map[string]string{
		"":                        "page 0 of 120: 50 from P060 to P109",
		"page=1":                  "page 1 of 120: 50 from P110 to P039",
		"page=99":                 "page 2 of 120: 20 from P040 to P059",
		"page=-1&search=p11":      "page 0 of 10: 10 from P110 to P119",
		"search=INACTIVE+++p05":   "page 0 of 10: 10 from P050 to P059",
		"page=3&search=p11+inact": "page 0 of 0: 0",
	} {
		var table tableDocument
		must(t, json.NewDecoder(s.expect(t, "/page/probes?"+query, http.StatusOK)).Decode(&table))
		got := fmt.Sprintf("page %d of %d: %d", table.Page, table.Found, len(table.Rows))
		if rows := table.Rows; len(rows) > 0 {
			got += " from " + rows[0].Name + " to " + rows[len(rows)-1].Name
		}
		if got != want || table.Standings["waiting"] != 60 || table.Total != 120 {
			t.Errorf("%q gave %s and %v, want %s", query, got, table.Standings, want)
		}
	}
}
