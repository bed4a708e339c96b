package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ti-mo/conntrack"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/testlab"
)

// outage really breaks the target of one group of probes.
type outage struct {
	name, group string
	begin       func(*lab) (mend func())
}

var outages = []outage{
	{"restart", restarted, func(l *lab) func() {
		l.restartable.Kill()
		return func() { l.restartable = l.Target.Nginx(l.t, restartedPort) }
	}},
	{"dropped packets", dropped, func(l *lab) func() {
		l.Target.Nft(l.t, fmt.Sprintf("table inet wall { chain in { type filter hook input priority 0; tcp dport %d drop; }; }", droppedPort))
		return func() { l.Target.Nft(l.t, "delete table inet wall") }
	}},
	{"link down", unplugged, func(l *lab) func() {
		l.Target.Run(l.t, "ip", "link", "set", sideLink, "down")
		return func() { l.Target.Run(l.t, "ip", "link", "set", sideLink, "up") }
	}},
}

// trouble befalls the node or the daemon, and is over when cause returns. No target is to blame for it.
type trouble struct {
	name  string
	cause func(*lab)
}

var troubles = []trouble{
	{"reloads", (*lab).reload},
	{"conntrack flushed", (*lab).flushConntrack},
	{"conntrack full", (*lab).fillConntrack},
	{"few descriptors", (*lab).limitDescriptors},
	{"pauses", (*lab).pause},
	{"stalled clients", (*lab).stallClients},
}

// reload replaces a file's probes with others, by way of a broken file.
func (l *lab) reload() {
	l.write("churn.yaml", "  - {url: [\n")
	l.daemon.Signal(l.t, syscall.SIGHUP)
	testlab.Eventually(l.t, "the broken file to be reported", func() bool { return l.scrape().sum("nolinger_config_errors", "") > 0 })
	l.replaceChurned()
}

func (l *lab) replaceChurned() {
	first, size := l.random.IntN(1<<30), 5+l.random.IntN(10)
	var text strings.Builder
	for i := first; i < first+size; i++ {
		text.WriteString(entry(churned, i, url("http", testlab.TargetIPv4(i%60000), churnedPort), ""))
	}
	l.write("churn.yaml", text.String())
	testlab.Eventually(l.t, "the new probes to replace the old", func() bool {
		time.Sleep(period)
		now := l.probes()
		_, listed := now[fmt.Sprint(churned, "/", first)]
		return listed && now.size(churned) == size
	})
}

func (l *lab) flushConntrack() {
	for range 3 {
		l.Prober.Run(l.t, "conntrack", "-F")
		time.Sleep(time.Duration(l.random.Int64N(int64(3 * period))))
	}
}

// fillConntrack keeps the namespace's own table full while new probes start, which have
// no entry to reuse. Room returns between the last SYN of their second run and its timeout.
func (l *lab) fillConntrack() {
	text, err := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_max")
	l.must(err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	l.must(err)
	ctx, stop := context.WithCancel(l.t.Context())
	defer stop()
	full, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- l.Prober.Do(func() error { return keepFull(ctx, limit, sync.OnceFunc(func() { close(full) })) })
	}()
	select {
	case err := <-ended:
		l.t.Fatal(err)
	case <-full:
	}
	l.replaceChurned()
	time.Sleep(2*timeout - 7*period)
	stop()
	l.must(<-ended)
	l.Prober.Run(l.t, "conntrack", "-F")
}

// keepFull adds entries that cannot be evicted, and takes each place that a probe gives up.
func keepFull(ctx context.Context, limit int, refused func()) error {
	table, err := conntrack.Dial(nil)
	if err != nil {
		return err
	}
	defer table.Close()
	for i := 0; ctx.Err() == nil; i++ {
		err := table.Create(conntrack.NewFlow(unix.IPPROTO_UDP, conntrack.StatusAssured|conntrack.StatusSeenReply|conntrack.StatusConfirmed,
			netip.MustParseAddr("198.18.9.9"), testlab.TargetIPv4(i/60000), uint16(1+i%60000), 9, 600, 0))
		switch {
		case errors.Is(err, unix.ENOMEM):
			refused()
			time.Sleep(time.Millisecond)
		case err != nil:
			return err
		case i > 2*limit:
			return fmt.Errorf("the table took twice its limit of %d", limit)
		}
	}
	return nil
}

func (l *lab) limitDescriptors() {
	var usual unix.Rlimit
	l.must(unix.Prlimit(l.daemon.PID(), unix.RLIMIT_NOFILE, nil, &usual))
	l.must(unix.Prlimit(l.daemon.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3 + l.random.Uint64N(8), Max: usual.Max}, nil))
	time.Sleep(2 * time.Second)
	l.must(unix.Prlimit(l.daemon.PID(), unix.RLIMIT_NOFILE, &usual, nil))
}

// pause stops the daemon for less than a timeout, and then for more.
func (l *lab) pause() {
	for _, pause := range []time.Duration{time.Duration(l.random.Int64N(int64(timeout / 2))), timeout + period} {
		l.daemon.Signal(l.t, syscall.SIGSTOP)
		time.Sleep(pause)
		l.daemon.Signal(l.t, syscall.SIGCONT)
		time.Sleep(2 * period)
	}
}

// stallClients opens clients that say nothing, never finish a request, never read, or
// read a byte at a time. Probes must go on meanwhile, and the API must serve others.
func (l *lab) stallClients() {
	get := func(route string) string { return "GET " + route + " HTTP/1.1\r\nHost: " + apiAddress + "\r\n\r\n" }
	requests := []string{"", "GET /metrics HTTP/1.1\r\nHo", get("/api/v1/events"),
		strings.Repeat(get("/api/v1/probes"), 200), strings.Repeat(get("/metrics"), 100)}
	for i := range 2 * len(requests) {
		conn, err := l.Prober.Dial("tcp", apiAddress)
		l.must(err)
		defer conn.Close()
		_, err = io.WriteString(conn, requests[i/2])
		l.must(err)
		if i%2 == 1 {
			go func() {
				for err := error(nil); err == nil; time.Sleep(period) {
					_, err = conn.Read(make([]byte, 1))
				}
			}()
		}
	}
	before := l.probes()
	l.await("probes to go on beside stalled clients", func(p status) bool {
		return p.group() != healthy || p.Counts.Success >= before[p.Name].Counts.Success+30
	})
}
