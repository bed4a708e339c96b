package packet

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
)

const (
	// tidyEvery is how often unused paths and links are let go, and unsuited ones looked at again.
	tidyEvery = 15 * time.Second
	// gather lets questions share a wake-up, which costs more than several answers.
	gather = 100 * time.Millisecond
	// settle gathers the changes that come together, as when a pod starts.
	settle = 20 * time.Millisecond
	// restFactor keeps a node that changes all the time to a twentieth of a core.
	restFactor = 20
	// longestRest is for a review that was slow only because it waited, as for the kernel to detach the program.
	longestRest = time.Second
)

// A path is one probe's destination, as the loop and the engine share it.
type path struct {
	destination netip.AddrPort
	period      time.Duration
	// route is nil until the engine has answered, and after it has forgotten the path.
	route  atomic.Pointer[Route]
	isUsed atomic.Bool

	// These belong to the engine.
	source       netip.Addr
	isTranslated bool
	usedAt       time.Time
}

// A question follows a kernel socket's pass.
type question struct {
	path   *path
	source netip.AddrPort
	// doubtsRoute asks the kernel's tables again, though no change was announced.
	doubtsRoute bool
	answered    chan<- struct{} // if not nil, it is closed
}

// An Engine does for one loop whatever may wait: it loads and attaches the program, and finds routes.
type Engine struct {
	questions chan question
	stop      chan struct{}
	running   sync.WaitGroup
	// probes counts those that have come to it, and belongs to the loop.
	probes int

	// The rest belongs to the engine's goroutine.
	wire      *Wire
	err       error // why there is no wire
	handle    *netlink.Handle
	conntrack *ctnetlink.Conn
	changes   *changes
	paths     map[*path]struct{}
	attached  map[int]link.Link
}

// Start returns at once. The caller must close the engine.
func Start() *Engine {
	e := &Engine{questions: make(chan question, 4096), stop: make(chan struct{}), paths: map[*path]struct{}{}, attached: map[int]link.Link{}}
	e.running.Go(e.run)
	return e
}

// Close detaches the program. The loop must have done with the wire.
func (e *Engine) Close() {
	close(e.stop)
	e.running.Wait()
}

func (e *Engine) open() (err error) {
	w := new(Wire)
	if w.clock, err = newClock(); err != nil {
		return err
	}
	if err = w.sender.open(); err != nil {
		return err
	}
	e.wire = w
	if w.program, err = loadProgram(); err != nil {
		return err
	}
	if e.handle, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	e.conntrack = ctnetlink.Open()
	e.changes, err = watchChanges()
	return err
}

// release frees whatever open made. The kernel would do the same at exit, so no error matters.
func (e *Engine) release() {
	var detaching sync.WaitGroup // each takes the kernel some milliseconds
	for _, attachment := range e.attached {
		detaching.Go(func() { _ = attachment.Close() })
	}
	detaching.Wait()
	if e.changes != nil {
		e.changes.close()
	}
	if e.handle != nil {
		e.handle.Close()
		_ = e.conntrack.Close()
	}
	if e.wire != nil {
		_ = unix.Close(e.wire.sender.fd)
	}
	if e.wire != nil && e.wire.program != nil {
		_ = e.wire.program.close()
	}
}

func (e *Engine) run() {
	defer e.release()
	var changed <-chan struct{}
	if e.err = e.open(); e.err == nil {
		changed = e.changes.signal
	}
	tidy := time.NewTicker(tidyEvery)
	defer tidy.Stop()
	var review, gathered <-chan time.Time
	questions := e.questions
	for restUntil := time.Now(); ; {
		select {
		case <-e.stop:
			return
		case q := <-questions:
			s := survey{handle: e.handle}
			e.answer(q, &s)
			for range len(e.questions) {
				e.answer(<-e.questions, &s)
			}
			questions, gathered = nil, time.After(gather)
		case <-gathered:
			questions = e.questions
		case <-changed:
			if review == nil {
				review = time.After(max(settle, time.Until(restUntil)))
			}
		case began := <-review:
			e.review(func(*Route) bool { return true })
			review, restUntil = nil, time.Now().Add(min(restFactor*time.Since(began), longestRest))
		case now := <-tidy.C:
			e.forgetUnused(now)
			e.review(func(r *Route) bool { return r.unsuited != "" })
		}
	}
}

func (e *Engine) answer(q question, s *survey) {
	if q.answered != nil {
		defer close(q.answered)
	}
	p, translated := q.path, q.path.isTranslated
	if e.err == nil {
		// An entry that is gone already says nothing, and with no conntrack there is no NAT.
		if is, err := e.conntrack.IsTranslated(ctnetlink.TCP(q.source, p.destination)); err == nil {
			translated = is
		}
	}
	if p.route.Load() == nil || q.doubtsRoute || p.source != q.source.Addr() || p.isTranslated != translated {
		p.source, p.isTranslated, p.usedAt, e.paths[p] = q.source.Addr(), translated, time.Now(), struct{}{}
		e.update(p, s)
	}
}

// update keeps a route that has not changed, and with it the probe's trust.
func (e *Engine) update(p *path, s *survey) {
	old, route := p.route.Load(), Route{source: p.source, wire: e.wire}
	switch {
	case e.err != nil:
		route.unsuited = e.err.Error()
	case p.isTranslated:
		route.unsuited = "the node translates the connection's addresses"
	default:
		var before way
		if old != nil {
			before = old.way
		}
		route.way = s.wayTo(p.destination.Addr(), &before)
		e.changes.follow(route.hop, route.neighbourMAC())
		if route.unsuited == "" {
			if err := e.attach(route.ingress); err != nil {
				route.way = way{unsuited: err.Error()}
			}
		}
	}
	if old == nil || *old != route {
		p.route.Store(&route)
	}
}

func (e *Engine) attach(index int) error {
	if e.attached[index] != nil {
		return nil
	}
	attachment, err := e.wire.program.attach(index)
	if err == nil {
		e.attached[index] = attachment
	}
	return err
}

// review looks some paths up again, and leaves the links that none uses.
func (e *Engine) review(wanted func(*Route) bool) {
	if e.err != nil {
		return
	}
	e.detach(func(_ int, attachment link.Link) bool { // a link that is gone may have left its index to another
		info, err := attachment.Info()
		return err != nil || info.TCX().Ifindex == 0
	})
	s, links, hops := survey{handle: e.handle}, map[int]bool{}, map[hop]bool{}
	for p := range e.paths {
		if wanted(p.route.Load()) {
			e.update(p, &s)
		}
		route := p.route.Load()
		links[route.ingress], hops[route.hop] = true, true
	}
	e.changes.keep(hops)
	e.detach(func(index int, _ link.Link) bool { return !links[index] })
}

func (e *Engine) detach(isUnwanted func(int, link.Link) bool) {
	for index, attachment := range e.attached {
		if isUnwanted(index, attachment) {
			_ = attachment.Close() // the descriptor is gone whatever close says
			delete(e.attached, index)
		}
	}
}

func (e *Engine) forgetUnused(now time.Time) {
	for p := range e.paths {
		if p.isUsed.Swap(false) {
			p.usedAt = now
		} else if now.Sub(p.usedAt) > tidyEvery+2*p.period {
			p.route.Store(nil)
			delete(e.paths, p)
		}
	}
}
