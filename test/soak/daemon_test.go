package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nolinger/nolinger/internal/testlab"
)

const apiAddress = "127.0.0.1:10293"

type counts struct{ Success, Failure, Unknown int }

func (c counts) runs() int { return c.Success + c.Failure + c.Unknown }

type status struct {
	Name, Target, State string
	Last                struct{ Result, Reason, Message string }
	Counts              counts
}

func (s status) group() string {
	group, _, _ := strings.Cut(s.Name, "/")
	return group
}

// snapshot is the daemon's list of probes, by name.
type snapshot map[string]status

// total adds up a group, or with "" all probes.
func (s snapshot) total(group string) (sum counts) {
	for _, p := range s {
		if group == "" || p.group() == group {
			sum = counts{sum.Success + p.Counts.Success, sum.Failure + p.Counts.Failure, sum.Unknown + p.Counts.Unknown}
		}
	}
	return sum
}

func (s snapshot) size(group string) (n int) {
	for _, p := range s {
		if p.group() == group {
			n++
		}
	}
	return n
}

func (l *lab) startDaemon() {
	l.daemon = l.Prober.Start(l.t, exec.Command(l.program(), "run", "-f", l.dir, "--listen", apiAddress))
	l.client = &http.Client{Timeout: testlab.Patience, Transport: &http.Transport{
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return l.Prober.Dial(network, address)
		},
	}}
	l.t.Cleanup(func() {
		l.client.CloseIdleConnections()
		if log := l.daemon.Stderr(); l.t.Failed() {
			l.t.Logf("end of the daemon's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	testlab.Eventually(l.t, "the daemon to be ready", func() bool {
		_, err := l.request("/readyz")
		return err == nil
	})
}

func (l *lab) stop() {
	l.daemon.Signal(l.t, syscall.SIGTERM)
	if status := l.daemon.Wait(l.t); status != 0 {
		l.t.Errorf("exit status %d after SIGTERM", status)
	}
}

func (l *lab) request(route string) ([]byte, error) {
	if l.daemon.Exited() {
		l.t.Fatal("the daemon exited")
	}
	response, err := l.client.Get("http://" + apiAddress + route)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", route, response.Status)
	}
	return io.ReadAll(response.Body)
}

func (l *lab) probes() snapshot {
	body, err := l.request("/api/v1/probes")
	l.must(err)
	var list struct{ Probes []status }
	l.must(json.Unmarshal(body, &list))
	byName := snapshot{}
	for _, p := range list.Probes {
		byName[p.Name] = p
	}
	return byName
}

// metrics holds the lines of one scrape.
type metrics []string

func (l *lab) scrape() metrics {
	body, err := l.request("/metrics")
	l.must(err)
	return strings.Split(string(body), "\n")
}

// sum adds up the series of a metric whose labels contain the given text.
func (m metrics) sum(name, label string) (sum int) {
	for _, line := range m {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && strings.Contains(line, label) {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			sum += int(value)
		}
	}
	return sum
}

// await waits until all probes meet a condition at once, and returns them as they were then.
func (l *lab) await(what string, met func(status) bool) snapshot {
	for deadline := time.Now().Add(2 * testlab.Patience); ; time.Sleep(2 * period) {
		now := l.probes()
		var behind []status
		for _, p := range now {
			if !met(p) {
				behind = append(behind, p)
			}
		}
		if len(behind) == 0 {
			return now
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("timed out waiting for %s: %d probes are behind, such as %+v", what, len(behind), behind[0])
		}
	}
}

// settle waits until every probe gives the true verdict again. The second of two
// more results is from a run that began after the call, so no fault reaches past it.
func (l *lab) settle() snapshot {
	before := l.probes()
	return l.await("every probe to recover", func(p status) bool {
		if p.group() == dead {
			return p.State == "failure" && p.Counts.Failure >= before[p.Name].Counts.Failure+2
		}
		return p.State == "success" && p.Counts.Success >= before[p.Name].Counts.Success+2
	})
}
