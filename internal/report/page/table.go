package page

import (
	"encoding/json"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

const (
	tablePath = "/assets/probes.json"
	tableRows = 50
)

// A standing sums up a probe's state and its last run, since the one lags the other by a threshold.
type standing uint8

// The standings, in the order of the table.
const (
	failing standing = iota
	unknown
	faltering
	recovering
	waiting
	passing
	inactive
	// unwanted marks a probe that the search leaves out.
	unwanted
)

var standingNames = [unwanted]string{"failing", "unknown", "faltering", "recovering", "waiting", "passing", "inactive"}

func standingOf(status *daemon.Status) standing {
	switch last := status.Last.Outcome; {
	case status.Spec.Inactive != "":
		return inactive
	case last == "":
		return waiting
	case last == probe.Unknown:
		return unknown
	case last == probe.Failure && status.State == probe.Failure:
		return failing
	case last == probe.Failure:
		return faltering
	case status.State == probe.Success:
		return passing
	}
	return recovering
}

// tableDocument belongs to the status page, and may change with it.
type tableDocument struct {
	// Standings and Total count all probes, and Found those that match the search.
	Standings map[string]int `json:"standings"`
	Total     int            `json:"total"`
	Found     int            `json:"found"`
	Page      int            `json:"page"`
	LastPage  int            `json:"last_page"`
	// First is the number of found probes before Rows.
	First int        `json:"first"`
	Rows  []tableRow `json:"rows"`
}

type tableRow struct {
	Standing string        `json:"standing"`
	Name     string        `json:"name"`
	Kind     probe.Kind    `json:"kind"`
	Target   string        `json:"target"`
	Inactive string        `json:"inactive,omitempty"`
	Last     probe.Result  `json:"last,omitzero"`
	Counts   daemon.Counts `json:"counts"`
}

func rowOf(status *daemon.Status) tableRow {
	spec, last := status.Spec, &status.Last
	return tableRow{
		Standing: standingNames[standingOf(status)], Name: spec.Name, Kind: spec.Kind, Target: spec.Target(), Inactive: spec.Inactive, Counts: status.Counts,
		Last: probe.Result{Outcome: last.Outcome, Reason: last.Reason, Blame: last.Blame, Message: last.Message, Duration: last.Duration, EngineNote: last.EngineNote},
	}
}

// table serves one page of the probes, so that the status page stays current however many there are.
type table struct {
	daemon *daemon.Daemon
	turn   sync.Locker
}

func (t table) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	page, _ := strconv.Atoi(query.Get("page")) // anything else is the first
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(t.read(query.Get("search"), page)) // fails only if the client has left
}

func (t table) read(search string, page int) tableDocument {
	t.turn.Lock()
	defer t.turn.Unlock()
	return pageOf(t.daemon.Probes(), search, page)
}

// pageOf counts and then picks, which keeps one byte for each probe.
func pageOf(probes iter.Seq[daemon.Status], search string, page int) tableDocument {
	words := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(search))))
	var standings []standing
	var all, found [unwanted + 1]int
	for status := range probes {
		s := standingOf(&status)
		if all[s]++; !matches(&status, s, words) {
			s = unwanted
		}
		found[s]++
		standings = append(standings, s)
	}
	shown := tableDocument{Standings: map[string]int{}, Total: len(standings)}
	var nextRank [unwanted]int
	for s, name := range standingNames {
		shown.Standings[name], nextRank[s] = all[s], shown.Found
		shown.Found += found[s]
	}
	shown.LastPage = max(0, shown.Found-1) / tableRows
	shown.Page = max(0, min(page, shown.LastPage))
	shown.First = shown.Page * tableRows
	shown.Rows = make([]tableRow, min(tableRows, shown.Found-shown.First))
	for status := range probes {
		s := standings[0]
		if standings = standings[1:]; s == unwanted {
			continue
		}
		if row := nextRank[s] - shown.First; row >= 0 && row < len(shown.Rows) {
			shown.Rows[row] = rowOf(&status)
		}
		nextRank[s]++
	}
	return shown
}

// matches takes words in lower case, and wants them all.
func matches(status *daemon.Status, s standing, words []string) bool {
	if len(words) == 0 {
		return true
	}
	spec, last := status.Spec, &status.Last
	fields := [...]string{spec.Name, string(spec.Kind), standingNames[s], string(status.State), string(last.Reason), string(last.Blame), last.Message, spec.Target()}
	for _, word := range words {
		if !slices.ContainsFunc(fields[:], func(field string) bool { return strings.Contains(strings.ToLower(field), word) }) {
			return false
		}
	}
	return true
}
