package shield

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/datapath"
	"github.com/nolinger/nolinger/internal/kernel/seccomp"
	"github.com/nolinger/nolinger/internal/report/finding"
)

// reviewEvery is how soon a data path that starts after the daemon is noticed, and a failed self-test repeated.
const reviewEvery = 10 * time.Second

// A foreignPaths error names the data paths on which steering has not been shown to be safe.
type foreignPaths []string

func (f foreignPaths) Error() string {
	return fmt.Sprintf("the %s data path tracks connections in a table of its own, where a reused port may meet an old entry", strings.Join(f, " and "))
}

// reviewSteering starts or stops the lender.
func (s *Shield) reviewSteering(now time.Time) {
	if s.options.Mode == Observe || s.cannotSteer != nil || s.prober.err != nil || now.Sub(s.reviewedAt) < reviewEvery {
		return
	}
	s.reviewedAt = now
	if s.options.Mode == Auto {
		if paths := datapath.Detect(); len(paths) > 0 {
			s.notSteering = foreignPaths(paths)
			s.stopLending(now)
			return
		}
	}
	if s.lender == nil {
		s.lender, s.notSteering = newLender(s.options.Ports, &s.watch, s.programs, now)
	}
}

func (s *Shield) stopLending(now time.Time) {
	if s.lender == nil {
		return
	}
	for _, d := range s.catalog.watched {
		if d.ring != nil {
			s.lender.shut(d, now)
		}
	}
	_ = s.lender.close() // its sockets are gone whatever close says
	s.lender = nil
}

// whyNotWatching is nil if the programs are attached.
func (s *Shield) whyNotWatching() error {
	if s.loadErr != nil {
		return s.loadErr
	}
	return s.prober.err
}

// whyLess is why the shield does less than it was asked to, or nil.
func (s *Shield) whyLess() error { return cmp.Or(s.whyNotWatching(), s.cannotSteer, s.notSteering) }

// announce sets the mode in effect and the findings, and logs a change.
func (s *Shield) announce() {
	mode, why := On, s.whyLess()
	if s.whyNotWatching() != nil {
		mode = Off
	} else if s.lender == nil {
		mode = Observe
	}
	var findings []finding.Fact
	if why != nil {
		findings = append(findings, finding.Fact{Kind: s.kindOf(why), Detail: why.Error(), Observing: mode == Observe})
	}
	if mode == s.mode && slices.Equal(findings, *s.findings.Load()) {
		return
	}
	s.mode = mode
	s.findings.Store(&findings)
	if why != nil {
		s.options.Logger.Warn("the shield does less than it was asked to", "mode", mode, "requested", s.options.Mode, "cause", why)
	} else {
		s.options.Logger.Info("the shield is attached", "mode", mode, "cgroup", s.prober.group.Path)
	}
}

func (s *Shield) kindOf(why error) finding.Kind {
	_, foreign := errors.AsType[foreignPaths](why)
	switch {
	case foreign:
		return finding.ShieldForeignPath
	case errors.Is(why, errInRoot):
		return finding.ShieldKubeletInRoot
	case errors.Is(why, errHidden):
		return finding.ShieldCgroupsHidden
	case errors.Is(why, errNoKubelet):
		return finding.ShieldNoKubelet
	case errors.Is(why, seccomp.ErrBPF):
		return finding.ShieldDenied
	case s.loadErr != nil:
		return finding.ShieldNotLoaded
	case s.prober.err != nil:
		return finding.ShieldNotAttached
	}
	return finding.ShieldNotSteering
}

// Facts say why the shield does less than it was asked to. It never waits.
func (s *Shield) Facts() []finding.Fact { return *s.findings.Load() }
