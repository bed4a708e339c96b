package soak

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// judge compares what a step added to each probe's counts with what was really broken.
func (l *lab) judge(step, broken string, before, after snapshot) {
	var charged []string
	for name, p := range after {
		was := before[name].Counts
		switch {
		case p.Counts.runs() < was.runs():
			l.t.Errorf("%s: %s lost its counts: %+v, then %+v", step, name, was, p.Counts)
		case p.group() == dead:
			if p.Counts.Success > was.Success {
				l.t.Errorf("%s: a dead target passed: %+v", step, p)
			}
		case p.group() != broken && p.Counts.Failure > was.Failure:
			charged = append(charged, fmt.Sprintf("%s (%s) %d times", name, p.Target, p.Counts.Failure-was.Failure))
		}
	}
	if len(charged) > 0 {
		slices.Sort(charged)
		failures := slices.DeleteFunc(l.scrape(), func(line string) bool {
			return !strings.HasPrefix(line, "nolinger_results_total") || !strings.Contains(line, `result="failure"`) || strings.HasSuffix(line, " 0")
		})
		l.t.Errorf("%s: %d healthy targets were charged, such as %q. All failures so far:\n%s",
			step, len(charged), charged[:min(8, len(charged))], strings.Join(failures, "\n"))
	}
}

// synsPerTroubledRun is the most that a run can send: a connect and its hedge, each repeated every second.
const synsPerTroubledRun = 8

// expectAttemptsAddUp reads each witness between two snapshots, as probes keep running.
func (l *lab) expectAttemptsAddUp() {
	before := l.probes()
	syns, requests := l.syns.Packets(l.t), int(l.requests.Load())
	after, scraped := l.probes(), l.scrape()
	results := func(reason string) int { return scraped.sum("nolinger_results_total", `reason="`+reason+`"`) }

	// A hedge sends no second request, so only runs in flight need allowing for.
	l.expectWithin("requests served", requests, before.total(counted).Success, after.total(counted).runs()+after.size(counted))

	// A hedge that loses, or a SYN that is repeated in time, shows in no result. The table
	// being full or a pause can bring that about in each probe's run in flight.
	sum := after.total(healthy)
	troubled := results("retried") + results("conntrack_full") + results("prober_stall") + sum.Failure
	l.expectWithin("SYNs sent", syns, before.total(healthy).Success,
		sum.runs()+synsPerTroubledRun*(troubled+after.size(healthy))+sum.runs()/100)

	l.t.Logf("healthy targets: %+v. Of all runs: retried %d, conntrack_full %d, fd_limit %d, prober_stall %d, internal %d", sum,
		results("retried"), results("conntrack_full"), results("fd_limit"), results("prober_stall"), results("internal"))
	if results("fd_limit")+results("conntrack_full") == 0 {
		l.t.Error("the node's trouble touched no probe, so the run shows nothing")
	}
}

func (l *lab) expectWithin(what string, got, least, most int) {
	report := l.t.Logf
	if got < least || got > most || least == 0 {
		report = l.t.Errorf
	}
	report("%s: %d; the outcomes allow %d to %d", what, got, least, most)
}

// usage is what the daemon holds between two steps.
type usage struct{ residentMiB, descriptors, goroutines int }

func (u usage) String() string {
	return fmt.Sprintf("%d MiB, %d descriptors, %d goroutines", u.residentMiB, u.descriptors, u.goroutines)
}

func (l *lab) usage() usage {
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", l.daemon.PID()))
	l.must(err)
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", l.daemon.PID()))
	l.must(err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	l.must(err)
	// Runs in flight hold goroutines, so take the least of a few readings.
	goroutines := make([]int, 5)
	for i := range goroutines {
		time.Sleep(period / 3)
		goroutines[i] = l.scrape().sum("go_goroutines", "")
	}
	return usage{resident * os.Getpagesize() >> 20, len(descriptors), slices.Min(goroutines)}
}

// expectFlat compares the peak of the first third with the floor of the last: a leak lifts the floor.
func (l *lab) expectFlat(samples []usage, rounds int) {
	slack := usage{residentMiB: 8, descriptors: 32, goroutines: 16}
	if rounds < 3 {
		// The first third has not met every fault, so pools and the heap have yet to reach their size.
		probes := len(l.probes())
		slack = usage{residentMiB: 64, descriptors: 2 * probes, goroutines: probes}
	}
	third := len(samples) / 3
	for what, figure := range map[string]func(usage) int{
		"resident MiB": func(u usage) int { return u.residentMiB },
		"descriptors":  func(u usage) int { return u.descriptors },
		"goroutines":   func(u usage) int { return u.goroutines },
	} {
		ascending := func(a, b usage) int { return figure(a) - figure(b) }
		early, late := figure(slices.MaxFunc(samples[:third], ascending)), figure(slices.MinFunc(samples[len(samples)-third:], ascending))
		report := l.t.Logf
		if late == 0 || late > early+figure(slack) {
			report = l.t.Errorf
		}
		report("%s: at most %d early on, at least %d late; %d more are allowed", what, early, late, figure(slack))
	}
}
