package conntrack

import (
	"slices"
	"sync"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/datapath"
	"github.com/nolinger/nolinger/internal/kernel/netns"
)

const dataPathLife = time.Minute

// dataPaths caches what was detected.
type dataPaths struct {
	mu    sync.Mutex
	found []string
	taken time.Time
}

// DataPaths lists the data paths that track connections in a table which the
// monitor does not read: "calico-ebpf", "cilium" and "ipvs". It looks again
// once a minute at most, needs no privilege, and works in every mode.
func (m *Monitor) DataPaths() []string {
	m.paths.mu.Lock()
	defer m.paths.mu.Unlock()
	if time.Since(m.paths.taken).Abs() >= dataPathLife {
		netns.InProcess(func() { m.paths.found = datapath.Detect() })
		m.paths.taken = time.Now()
	}
	return slices.Clone(m.paths.found)
}
