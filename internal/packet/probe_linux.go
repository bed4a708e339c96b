package packet

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"time"
)

const (
	// A kernel socket runs again when both of these have passed.
	checkRuns  = 50
	checkEvery = 10 * time.Second
	// checkedTogether probes that begin in a row keep in step, as a lone socket's run costs several times as much.
	checkedTogether = 16
	// maxMisses is how often in a row the engine may miss what a socket then finds, before it rests until the next check.
	maxMisses = 2
)

// A Probe decides, run by run, whether the engine may carry one probe. It belongs to the loop.
type Probe struct {
	period time.Duration
	engine *Engine
	path   *path
	// route is the one that the trust below is about.
	route  *Route
	source netip.AddrPort // of the last kernel socket

	// runs and since count from the last check.
	runs  int
	since time.Time
	// isAgreed tells that the last kernel socket passed, and wasAgreed that it did before this run.
	isAgreed, wasAgreed bool
	// isProven tells that the engine has carried a pass on this route.
	isProven  bool
	misses    int
	isResting bool
	// isRefuted tells that a socket has passed during the rest, which then lasts until the next check.
	isRefuted bool
	mustAsk   bool

	// These are about the run in progress.
	isCarried, isCheck bool
	declined           string
}

// NewProbe returns the state of a probe with that period.
func NewProbe(period time.Duration) *Probe { return &Probe{period: period} }

// Choose begins a run, and returns its route, or nil if a kernel socket is to make it.
func (p *Probe) Choose(engine *Engine, destination netip.AddrPort, now time.Time) *Route {
	if p.path == nil || p.path.destination != destination {
		// The first interval is cut short, or all probes would be checked together.
		_, share := math.Modf(float64(engine.probes/checkedTogether) * math.Phi)
		engine.probes++
		*p = Probe{
			period: p.period, engine: engine, path: &path{destination: destination, period: p.period},
			runs: int(share * (checkRuns - 2)), since: now.Add(-time.Duration(share * float64(checkEvery))),
		}
	}
	if !p.path.isUsed.Load() {
		p.path.isUsed.Store(true)
	}
	route := p.path.route.Load()
	if p.route != nil && route != p.route {
		p.isAgreed, p.isProven, p.isResting, p.misses = false, false, false, 0
	}
	p.route, p.wasAgreed, p.declined = route, p.isAgreed, ""
	p.runs++
	if p.isCheck = p.runs >= checkRuns && now.Sub(p.since) >= checkEvery-p.period; p.isCheck {
		var share float64
		if p.isResting { // the run after a rest is not believed, so it must not keep step with a target's failures
			share = rand.Float64() / 4
		}
		p.runs, p.since = int(share*checkRuns), now.Add(-time.Duration(share*float64(checkEvery)))
		p.isResting, p.mustAsk = false, true
	}
	if p.isCarried = !p.isCheck && p.isAgreed && !p.isResting && route != nil && route.unsuited == ""; p.isCarried {
		p.isRefuted = false
		return route
	}
	return nil
}

// Skip begins a run that never comes to [Probe.Choose].
func (p *Probe) Skip() { p.isCarried, p.isCheck, p.wasAgreed = false, false, p.isAgreed }

// LookedUp ends a skipped run that passed. With a long period, every run to a name is one.
func (p *Probe) LookedUp() {
	if p.path == nil {
		p.declined = "a run that looks its name up uses a kernel socket"
	}
}

// Decline leaves this run to a kernel socket, before anything was sent.
func (p *Probe) Decline(why string) { p.isCarried, p.declined = false, why }

// Miss leaves this run to a kernel socket, after the engine has tried.
func (p *Probe) Miss() {
	p.misses++
	p.isCarried, p.isResting, p.mustAsk = false, p.misses >= maxMisses, true
}

// Overrule ends a run whose failure is not believed. The next is a kernel socket's.
func (p *Probe) Overrule() {
	p.Miss()
	p.isAgreed = false
}

// Dialled notes where a kernel socket connected from.
func (p *Probe) Dialled(source netip.AddrPort) { p.source = source }

// IsCarried reports that the engine has this run.
func (p *Probe) IsCarried() bool { return p.isCarried }

// IsCheck reports that a kernel socket has this run only to check on the engine.
func (p *Probe) IsCheck() bool { return p.isCheck }

// IsBelieved reports that a failure which the target itself gives the engine stands.
// Asking a socket again would hide a target that fails only now and then.
func (p *Probe) IsBelieved() bool {
	return p.isProven && p.misses < maxMisses && p.route == p.path.route.Load()
}

// Withdraw ends a run that passed with more than the engine can do.
func (p *Probe) Withdraw(why string) { p.isAgreed, p.declined = false, why }

// End ends any other run.
func (p *Probe) End(passed bool) {
	switch {
	case p.isCarried && passed:
		p.isProven, p.misses = true, 0
	case p.isCarried: // until a socket fails too, the engine is in doubt
		p.isAgreed, p.isResting, p.misses = false, true, maxMisses
	case !passed:
		p.isAgreed, p.mustAsk = false, true
		if !p.isResting || !p.isRefuted { // or a target that fails every other time would get a second try again and again
			p.isResting, p.misses = false, 0
		}
	default:
		p.isRefuted = p.isResting
		if p.isAgreed = true; p.mustAsk || p.route == nil || !p.wasAgreed {
			p.mustAsk = !p.ask(nil)
		}
	}
}

func (p *Probe) ask(answered chan<- struct{}) bool {
	select {
	case p.engine.questions <- question{p.path, p.source, p.misses > 0, answered}:
		return true
	default:
		return false
	}
}

// Excuse takes back a failure that was the node's, which says nothing against the engine.
// It reports whether that was a check, so that the engine has yet to make the run.
func (p *Probe) Excuse() bool {
	if p.isCarried || !p.wasAgreed || !p.isProven {
		return false
	}
	p.isAgreed = true
	return p.isCheck
}

// Routed returns a channel that is closed once the engine knows the route of a probe that has just passed.
func (p *Probe) Routed() <-chan struct{} {
	answered := make(chan struct{})
	if p.path == nil || !p.ask(answered) {
		close(answered)
	}
	return answered
}

// WhyNot says why the probe uses sockets after its last run, or returns "" if it uses the engine.
func (p *Probe) WhyNot() string {
	switch {
	case p.declined != "":
		return p.declined
	case p.route != nil && p.route.unsuited != "":
		return p.route.unsuited
	case p.isResting:
		return "a kernel socket and the engine did not agree"
	case !p.isAgreed || !p.isProven:
		return "a kernel socket must pass first"
	}
	return ""
}
