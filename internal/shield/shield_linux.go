package shield

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/ringbuf"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/kernel/seccomp"
	"github.com/nolinger/nolinger/internal/ports"
	"github.com/nolinger/nolinger/internal/report/finding"
)

// tick is how soon a full table is noticed.
const tick = 200 * time.Millisecond

// Options configure a [Shield].
type Options struct {
	// Mode is Off if empty.
	Mode Mode
	// Cgroup is the prober's directory in the cgroup v2 tree. If it is empty, the prober is the kubelet.
	Cgroup string
	// Ports is the block to lend from, of MaxPorts at most.
	Ports ports.Range
	// Logger is told of each change of mode. Nil discards.
	Logger *slog.Logger
}

// A Shield is safe for concurrent use. One that is off holds nothing.
type Shield struct {
	options  Options
	findings atomic.Pointer[[]finding.Fact] // apart from mu, as every reading of the node has them

	mu       sync.Mutex
	programs *programs // nil if off, or stopped
	prober   *prober
	lender   *lender // nil unless it may steer
	watch    tableWatch
	catalog  catalog
	// loadErr is why it cannot watch, cannotSteer why it never will steer, and notSteering why it does not now.
	loadErr, cannotSteer, notSteering error
	followedAt, reviewedAt            time.Time
	mode                              Mode

	portsGone   bool
	portsReadAt time.Time
}

// Open loads and attaches what the mode asks for. It fails for a cgroup that can never be
// used, and in mode On if it cannot steer; other modes do less, with a finding. [Shield.Run] must follow.
func Open(options Options) (*Shield, error) {
	options.Mode = cmp.Or(options.Mode, Off)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Shield{options: options, mode: Off}
	s.findings.Store(new([]finding.Fact))
	if options.Mode == Off {
		return s, nil
	}
	if options.Cgroup != "" {
		if err := checkNamed(options.Cgroup); err != nil {
			return nil, fmt.Errorf("the shield's cgroup: %w", err)
		}
	}
	if s.loadErr = s.load(); s.loadErr == nil {
		s.maintain(time.Now())
	}
	if why := s.whyLess(); options.Mode == On && why != nil {
		return nil, errors.Join(fmt.Errorf("the shield cannot steer: %w", why), s.stop())
	}
	s.announce()
	return s, nil
}

func (s *Shield) load() (err error) {
	if seccomp.DeniesBPF() {
		return seccomp.ErrBPF
	}
	if s.options.Mode != Observe {
		s.programs, s.cannotSteer = loadPrograms(s.options.Ports)
	}
	if s.programs == nil {
		if s.programs, err = loadPrograms(ports.Range{}); err != nil {
			return fmt.Errorf("its eBPF programs need Linux 5.15 with BTF, CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN: %w", err)
		}
	}
	if s.prober, err = newProber(s.programs, s.options.Cgroup); err != nil {
		err = errors.Join(err, s.programs.close())
		s.programs = nil
		return err
	}
	s.catalog = newCatalog(s.programs)
	return nil
}

// Running reports whether the shield has programs, and so any use for destinations.
func (s *Shield) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.programs != nil
}

// Run follows the prober until ctx ends, and then detaches. Call it once.
func (s *Shield) Run(ctx context.Context) error {
	p := s.programs
	if p == nil {
		return nil
	}
	var record bpfRecord
	var buffer ringbuf.Record
	nextTick := time.Now()
	for deadline := nextTick; ctx.Err() == nil; {
		came, err := p.read(&record, &buffer, deadline)
		if err != nil {
			// The daemon's own probes go on.
			s.mu.Lock()
			s.loadErr = fmt.Errorf("its programs' reports cannot be read: %w", err)
			s.announce()
			s.mu.Unlock()
			break
		}
		s.mu.Lock()
		now := time.Now()
		if came {
			s.ended(&record, now)
		}
		if !now.Before(nextTick) {
			s.maintain(now)
			s.announce()
			nextTick = now.Add(tick)
		}
		deadline = nextTick
		if s.lender != nil {
			if due := s.lender.advance(s.catalog.watched, now); due.Before(deadline) {
				deadline = due
			}
		}
		s.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stop()
}

func (s *Shield) stop() (err error) {
	if s.programs == nil {
		return nil
	}
	err = s.prober.close()
	if s.lender != nil {
		err = errors.Join(err, s.lender.close())
	}
	err = errors.Join(err, s.programs.close())
	s.programs, s.lender, s.catalog, s.mode = nil, nil, catalog{}, Off
	return err
}

func (s *Shield) ended(record *bpfRecord, now time.Time) {
	d := s.catalog.byRecord(record)
	if d == nil {
		return
	}
	attempt := record.attempt(now)
	if attempt.Outcome == Unanswered && now.Sub(s.watch.readAt) > tick/10 {
		s.lookAtTable(now) // it may have filled since the last tick
	}
	attempt.TableFull = attempt.Reserved || s.watch.wasFullSince(attempt.Time)
	// A connect that was overdue has been judged, and its end may be minutes old news.
	if d.ring != nil && (record.isInterim() || record.Overdue == 0 || attempt.Outcome == Connected) {
		s.lender.judge(d.ring, record, attempt, now)
	}
	if record.isInterim() {
		return
	}
	if attempt.Steered && attempt.Outcome == Connected && (attempt.TableFull || s.arePortsGone(now)) {
		d.throughShortage++
	}
	d.remember(attempt)
	if d.ring != nil {
		s.lender.ended(d.ring, record, attempt, now)
	}
}

// arePortsGone asks once a second at most, as a search of a full range takes milliseconds.
func (s *Shield) arePortsGone(now time.Time) bool {
	if now.Sub(s.portsReadAt) >= time.Second {
		s.portsGone, s.portsReadAt = ports.AllInUse(), now
	}
	return s.portsGone
}

func (s *Shield) lookAtTable(now time.Time) {
	if s.watch.look(now); s.watch.fullAt.Equal(now) {
		_ = s.programs.TableFullUntil.Set(uint64(monotonic() + fullLease)) // it fails only for a wrong size
	}
}

func (s *Shield) maintain(now time.Time) {
	if now.Sub(s.followedAt) >= time.Second {
		s.followedAt = now
		s.prober.follow()
	}
	s.prober.followSightings()
	s.lookAtTable(now)
	s.reviewSteering(now)
	s.lend(now)
}

// lend gives a ring to each destination that lacks one, and does the lender's chores.
func (s *Shield) lend(now time.Time) {
	if s.lender == nil {
		return
	}
	if unopened := s.catalog.withoutRing(s.options.Ports); len(unopened) > 0 && s.lender.open(unopened, now) == nil { // or the next tick tries again
		s.lender.advance(s.catalog.watched, now)
	}
	s.lender.maintain(s.catalog.watched, now)
}

// Apply makes list the destinations of source, which is any name for where they came from.
func (s *Shield) Apply(source string, list []Destination) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.programs == nil {
		return
	}
	now := time.Now()
	s.catalog.apply(source, list, now, func(gone *destination) {
		if gone.ring != nil {
			s.lender.shut(gone, now)
		}
	})
	s.lookAtTable(now) // the first probe may come before the next tick
	s.lend(now)
}

// Inherited lists the destinations for which an earlier daemon has left entries.
func (s *Shield) Inherited() (list []Destination) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lender == nil {
		return nil
	}
	for address, entries := range s.lender.inherited {
		if reserved := slices.DeleteFunc(slices.Clone(entries), func(e ctnetlink.Entry) bool { return !wasReserved(e) }); len(reserved) > 0 {
			list = append(list, Destination{Address: address.String(), Probes: len(reserved) - 1})
		}
	}
	return list
}

// Attempts implements [History].
func (s *Shield) Attempts(destination netip.AddrPort, from, to time.Time) []Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.catalog.watched[destination]; d != nil {
		return d.attempts(from, to)
	}
	return nil
}
