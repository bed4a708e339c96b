package node

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nolinger/nolinger/bpf"
	"github.com/nolinger/nolinger/internal/kernel/datapath"
	"github.com/nolinger/nolinger/internal/kernel/netns"
	"github.com/nolinger/nolinger/internal/kernel/sysctl"
)

// Counters reads the cheap figures now. A nil one says enough here; a snapshot logs the cause.
func (s *Sampler) Counters() (counters Counters) {
	netns.InProcess(func() {
		counters.Entries, counters.Max = figure(sysctl.Number(sysctl.ConntrackCount)), figure(sysctl.Number(sysctl.ConntrackMax))
	})
	if losses, err := s.Conn.Losses(); err == nil {
		counters.Drops, counters.InsertFailed, counters.EarlyDrops = &losses.Drop, &losses.InsertFailed, &losses.EarlyDrop
	}
	if s.has(bpf.Connects) {
		totals, err := s.programs.Totals()
		counters.AllocationFailures = figure(totals.AllocationFailures, err)
	}
	return counters
}

// countSockets returns the kernel's running count of this namespace's TCP and UDP
// sockets, or zero. It costs the same however many there are.
func countSockets() uint64 { return readSockstat("inuse", "tw") }

// readSockstat adds up some of the figures of TCP and UDP. That of "alloc" is the whole machine's.
func readSockstat(figures ...string) (sockets uint64) {
	for _, name := range []string{"sockstat", "sockstat6"} {
		text, _ := os.ReadFile("/proc/thread-self/net/" + name) // without it the census comes no sooner than routine
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			for i := 1; (strings.HasPrefix(line, "TCP") || strings.HasPrefix(line, "UDP")) && i+1 < len(fields); i += 2 {
				if n, err := strconv.ParseUint(fields[i+1], 10, 64); err == nil && slices.Contains(figures, fields[i]) {
					sockets += n
				}
			}
		}
	}
	return sockets
}

const dataPathLife = time.Minute

// dataPaths caches what was detected.
type dataPaths struct {
	mu    sync.Mutex
	found []string
	taken time.Time
}

// DataPaths lists those that track connections in a table of their own.
func (s *Sampler) DataPaths() []string {
	s.paths.mu.Lock()
	defer s.paths.mu.Unlock()
	if time.Since(s.paths.taken).Abs() >= dataPathLife {
		netns.InProcess(func() { s.paths.found = datapath.Detect() })
		s.paths.taken = time.Now()
	}
	return slices.Clone(s.paths.found)
}
