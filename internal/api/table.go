package api

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

const tableRows = 50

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
	probeDocument
	Standing string `json:"standing"`
}

// table gives one page of the probes, so that the status page stays current however many there are.
func (r *routes) table(w http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	page, _ := strconv.Atoi(query.Get("page")) // anything else is the first
	words := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(query.Get("search")))))
	writeJSON(w, r.tablePage(words, page))
}

// tablePage counts and then picks, which keeps one byte for each probe.
func (r *routes) tablePage(words []string, page int) tableDocument {
	r.turn.Lock()
	defer r.turn.Unlock()
	probes := r.Daemon.Probes()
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
	table := tableDocument{Standings: map[string]int{}, Total: len(standings)}
	var nextRank [unwanted]int
	for s, name := range standingNames {
		table.Standings[name], nextRank[s] = all[s], table.Found
		table.Found += found[s]
	}
	table.LastPage = max(0, table.Found-1) / tableRows
	table.Page = max(0, min(page, table.LastPage))
	table.First = table.Page * tableRows
	table.Rows = make([]tableRow, min(tableRows, table.Found-table.First))
	names := r.newNamer()
	for status := range probes {
		s := standings[0]
		if standings = standings[1:]; s == unwanted {
			continue
		}
		if row := nextRank[s] - table.First; row >= 0 && row < len(table.Rows) {
			table.Rows[row] = tableRow{describeProbe(status, names), standingNames[standingOf(&status)]}
		}
		nextRank[s]++
	}
	return table
}

// matches takes words in lower case, and wants them all.
func matches(status *daemon.Status, s standing, words []string) bool {
	if len(words) == 0 {
		return true
	}
	spec, last := status.Spec, &status.Last
	text := strings.ToLower(strings.Join([]string{
		spec.Name, string(spec.Kind), spec.Target(), standingNames[s], string(status.State), string(last.Reason), string(last.Blame), last.Message,
	}, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
