package node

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
