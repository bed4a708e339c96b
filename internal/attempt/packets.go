package attempt

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	"github.com/nolinger/nolinger/internal/packet"
	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// PrepareOnce is [Checker.Prepare] for a single run. With the packet engine
// that makes two attempts, since a kernel socket must pass first.
func (c *Checker) PrepareOnce(ctx context.Context, spec *probe.Spec, loop *socket.Loop, done func(Attempt)) *Check {
	k := c.Prepare(ctx, spec, loop, done)
	k.owesPackets = k.packets != nil
	return k
}

// beyondPackets says why the packet engine can never carry the check, if that is so.
func (k *Check) beyondPackets() string {
	switch {
	case !k.onLoop:
		return "the engine carries only SYN, TCP and plain HTTP probes that send a GET with nothing from a file, and expect only a status"
	case k.spec.Close == probe.Graceful:
		return "the engine does not close gracefully"
	}
	return ""
}

func (h *loopHandler) PacketProbe() *packet.Probe {
	if (*Check)(h).beyondPackets() != "" {
		return nil
	}
	return h.packets
}

func (h *loopHandler) Restarted(deadline time.Time) { h.deadline, h.reply = deadline, reply{} }

// endOnLoop tells the engine how an attempt went, and reports whether another has begun in its place.
func (k *Check) endOnLoop(attempt *Attempt) (again bool) {
	p, passed := k.packets, attempt.Outcome.Passed()
	switch {
	case k.beyondPackets() != "":
	case p.IsCarried() && !passed && !p.IsBelieved():
		p.Overrule()
		k.Start()
		return true
	case k.owesPackets && passed:
		p.End(passed)
		k.owesPackets = false
		routed := p.Routed()
		k.checker.OffLoop(k.loop, func() {
			select {
			case <-routed:
			case <-k.checker.ctx.Done():
			}
		}, k.Start)
		return true
	default:
		p.End(passed)
	}
	k.noteEngine(&attempt.Result)
	return false
}

// endOffLoop is for an attempt that needed a library: for its reply, or else only to resolve a name.
func (k *Check) endOffLoop(attempt *Attempt, forReply bool) (again bool) {
	switch _, isResolved := k.checker.dialer.Resolved(k.host); {
	case k.beyondPackets() != "":
	case !attempt.Outcome.Passed():
		k.packets.End(false)
	case forReply:
		k.packets.Withdraw("the reply is not plain enough, as a redirect is not")
	case !isResolved:
		k.packets.Withdraw("the name has several addresses, or its lookup has expired")
	case k.owesPackets:
		k.Start()
		return true
	default:
		k.packets.LookedUp()
	}
	k.noteEngine(&attempt.Result)
	return false
}

// doubtsStream reports a failure that a library found in a reply from the engine, and that a socket must decide.
func (k *Check) doubtsStream(attempt Attempt, conn net.Conn) bool {
	stream, ok := conn.(interface{ HasStrayed() bool })
	return ok && !attempt.Outcome.Passed() && (stream.HasStrayed() || !k.packets.IsBelieved())
}

func (k *Check) noteEngine(result *probe.Result) {
	result.Carried = k.packets.IsCarried()
	result.Engine, result.EngineNote = probe.Sockets, cmp.Or(k.beyondPackets(), k.packets.WhyNot())
	if result.EngineNote == "" {
		result.Engine = probe.Packets
	}
}

// needlessToPackets are the shortages of what only a socket needs. Lack of a NAT port is not one, since it shows a rule.
var needlessToPackets = []probe.Reason{probe.ReasonConntrackFull, probe.ReasonPortExhaustion, probe.ReasonFDLimit, probe.ReasonNoBuffers}

// Excuse tells of an attempt that the node spoiled. If it was a socket's check on the packet
// engine, and lacked what the engine does not need, the engine should make the run again.
func (k *Check) Excuse(result probe.Result) (_ probe.Result, again bool) {
	if k.packets == nil || !slices.Contains(needlessToPackets, result.Reason) {
		return result, false
	}
	again = k.packets.Excuse()
	k.noteEngine(&result)
	return result, again
}
