// Package attempt turns a spec into a result, with the verdict that the kubelet
// would give. Plain TCP and HTTP run on a socket loop; whatever needs a library
// runs on a goroutine, over the same ports.
package attempt

import (
	"context"
	"net/netip"
	"regexp"
	"sync"
	"time"

	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// An Attempt is a result, with what the daemon needs in order to judge its blame.
type Attempt struct {
	probe.Result
	// TimedOut tells that the deadline ended it, in whatever phase.
	TimedOut bool
	// The rest are those of [socket.Report].
	Destination netip.AddrPort
	Untracked   bool
	Silence     time.Duration
}

// A Checker makes checks. Its dialer stays the caller's to close.
type Checker struct {
	dialer *socket.Dialer
	ctx    context.Context
	cancel context.CancelFunc
	// offLoop counts the attempts that run on goroutines.
	offLoop sync.WaitGroup
	// commands has a token for each that is running.
	commands chan struct{}
}

// New returns a checker that connects through dialer.
func New(dialer *socket.Dialer) *Checker {
	ctx, cancel := context.WithCancel(context.Background())
	return &Checker{dialer: dialer, ctx: ctx, cancel: cancel, commands: make(chan struct{}, maxCommands)}
}

// Close ends the attempts that run off the loops, and waits for them. Stop the loops first.
func (c *Checker) Close() {
	c.cancel()
	c.offLoop.Wait()
}

// Inactive says why a spec is only listed, or returns "" if it can run.
func Inactive(spec *probe.Spec, allowExec bool) string {
	switch {
	case spec.Inactive != "":
		return spec.Inactive
	case spec.Protocol == probe.Exec && spec.Container != nil:
		return "a container's command is the kubelet's to run"
	case spec.Protocol == probe.Exec && !allowExec:
		return "commands run only with --allow-exec"
	}
	return ""
}

// A Check is one spec, ready to run again and again, one attempt at a time.
type Check struct {
	checker *Checker
	spec    *probe.Spec
	loop    *socket.Loop
	done    func(Attempt)

	addr netip.Addr // invalid if the host is a name
	// onLoop tells that the exchange is simple enough for the loop.
	onLoop  bool
	request []byte

	*extras  // nil until an attempt leaves the loop
	newTrace func() *trace

	startedAt time.Time
	reply     reply
}

// extras is what only the libraries need. Most checks never have it.
type extras struct {
	// pattern is what the body must match, if anything.
	pattern    *regexp.Regexp
	patternErr error
	files      tlsFiles
}

func (k *Check) needExtras() {
	if k.extras == nil {
		k.extras = new(extras)
	}
}

// Prepare does once what every attempt would otherwise repeat. The spec must be
// valid and active. After each Start, done is called on the loop's goroutine.
func (c *Checker) Prepare(spec *probe.Spec, loop *socket.Loop, done func(Attempt)) *Check {
	k := &Check{checker: c, spec: spec, loop: loop, done: done}
	k.addr, _ = netip.ParseAddr(spec.Host)
	switch spec.Protocol {
	case probe.TCP, probe.SYN:
		k.onLoop = true
	case probe.HTTP:
		if spec.Expect != nil && spec.Expect.Body != "" {
			k.needExtras()
			k.pattern, k.patternErr = regexp.Compile(spec.Expect.Body)
		} else {
			k.request = plainRequest(spec)
		}
		k.onLoop = k.request != nil
	case probe.GRPC, probe.Exec:
	}
	return k
}

// Start begins an attempt. It must be called on the loop's goroutine.
func (k *Check) Start() {
	k.startedAt, k.reply = time.Now(), reply{}
	addr, known := k.addr, k.addr.IsValid()
	if !known && k.onLoop {
		addr, known = k.checker.dialer.Resolved(k.spec.Host)
	}
	if !known || !k.onLoop {
		k.leaveLoop(socket.Report{})
		return
	}
	k.loop.Start(socket.Plan{
		Destination: netip.AddrPortFrom(addr, k.spec.Port),
		Deadline:    k.deadline(),
		Close:       closeMode(k.spec),
		Request:     k.request,
		Handler:     (*loopHandler)(k),
	})
}

func (k *Check) deadline() time.Time { return k.startedAt.Add(k.spec.Timeout) }

// loopHandler is a Check as its loop sees it.
type loopHandler Check

func (h *loopHandler) Receive(data []byte) socket.Step {
	h.reply = parseReply(data)
	return h.reply.step
}

func (h *loopHandler) Done(report socket.Report) {
	switch k := (*Check)(h); {
	case report.Conn != nil:
		k.leaveLoop(report)
	case k.spec.Protocol == probe.HTTP:
		k.finish(judgeReply(k.reply, k.spec.Expect, report))
	default:
		k.finish(judgeConnect(k.spec, report))
	}
}

// leaveLoop runs the attempt on a goroutine. If begun holds a connection, the
// request has been sent on it already.
func (k *Check) leaveLoop(begun socket.Report) {
	k.checker.offLoop.Go(func() {
		ctx, cancel := context.WithDeadline(k.checker.ctx, k.deadline())
		defer cancel()
		attempt := k.runOffLoop(ctx, cancel, begun)
		k.loop.Post(func() { k.finish(attempt) })
	})
}

func (k *Check) runOffLoop(ctx context.Context, cancel context.CancelFunc, begun socket.Report) Attempt {
	k.needExtras()
	dials := &dials{ctx: ctx, cancel: cancel, dialer: k.checker.dialer, mode: closeMode(k.spec), begun: begun}
	if k.newTrace != nil {
		dials.wire.trace = k.newTrace()
	}
	var attempt Attempt
	switch k.spec.Protocol {
	case probe.HTTP:
		attempt = k.runHTTP(ctx, dials)
	case probe.GRPC:
		attempt = k.runGRPC(ctx, dials)
	case probe.Exec:
		attempt = k.checker.runExec(ctx, k.spec)
	default:
		attempt = runTCP(k.spec, dials)
	}
	dials.wire.trace.end()
	return attempt
}

func (k *Check) finish(attempt Attempt) {
	attempt.Time = k.startedAt
	attempt.Duration = time.Since(k.startedAt)
	if k.spec.Protocol == probe.SYN && attempt.Connect > 0 {
		// The wait for its batch is our lag, not the target's latency.
		attempt.Time, attempt.Duration = attempt.Time.Add(attempt.Duration-attempt.Connect), attempt.Connect
	}
	k.done(attempt)
}

func closeMode(spec *probe.Spec) socket.CloseMode {
	switch {
	case spec.Protocol == probe.SYN:
		return socket.HalfOpen
	case spec.Close == probe.Silent:
		return socket.Silent
	case spec.Close == probe.Graceful:
		return socket.Graceful
	default:
		return socket.Abort
	}
}
