package attempt

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/nolinger/nolinger/internal/kernel/sockdiag"
	"github.com/nolinger/nolinger/probe"
)

// A Node tells what the kernel did during an attempt. Its answers may wait for netlink.
type Node interface {
	// DropsRose reports that conntrack dropped a packet.
	DropsRose(start, end time.Time) bool
	// InsertFailedRose reports that it could not enter a connection, as when NAT has no port left.
	InsertFailedRose(start, end time.Time) bool
	// LacksNATPort reports that the table shows an SNAT range that is used up.
	LacksNATPort() bool
	// NearlyFullSince is about the conntrack table.
	NearlyFullSince(start time.Time) bool
	// OverflowsRose reports that a neighbour table refused an entry.
	OverflowsRose(start, end time.Time) bool
	// LacksNeighbour reports that the next hop is known to have no entry.
	LacksNeighbour(destination netip.Addr) bool
	// TracksConnections reports, without waiting, that the conntrack table is in use.
	TracksConnections() bool
	// UnreadTables names the data paths that track connections where these questions do not reach.
	UnreadTables() []string
}

// AsksNode reports that [Attempt.Judge] may ask the node, and so must not run on a loop.
func (a *Attempt) AsksNode() bool {
	return a.RouteErrno != 0 || a.TimedOut && a.Reason == probe.ReasonConnectTimeout
}

// AlwaysWaits reports that [Attempt.Judge] waits for netlink, however calm the node is.
func (a *Attempt) AlwaysWaits() bool { return a.RouteErrno != 0 || a.AsksNode() && a.isLocal }

// Judge moves a failure's blame to the node if there is evidence about that very
// attempt; lost is how long the prober was held up during it. Whatever the
// target did say, a refusal or a status, stays the target's.
func (a *Attempt) Judge(node Node, timeout, lost time.Duration) probe.Result {
	start, end := a.Time, a.Time.Add(a.Duration)
	switch {
	case a.RouteErrno != 0:
		return a.withRoute()
	case !a.TimedOut:
	// A short stall matters only if it cut into the time that the target had to answer.
	case lost >= timeout/2, lost >= timeout/4 && a.Silence < timeout/10*7:
		return blameNode(a.Result, probe.ReasonProberStall, fmt.Sprintf("the prober was not running for %v", lost.Round(time.Millisecond)))
	case !a.AsksNode():
	// A race for one tuple counts as a drop too, however empty the table is.
	case a.Untracked && node.DropsRose(start, end) && node.NearlyFullSince(start):
		return blameNode(a.Result, probe.ReasonConntrackFull, "the node's conntrack table was full")
	case a.Untracked && node.DropsRose(start, end) && node.InsertFailedRose(start, end):
		// The counter is the whole node's, and a lost race raises it too.
		if !node.LacksNATPort() {
			result := a.Result
			result.Message += "; meanwhile the node's conntrack could not enter a connection, as when no NAT port is left"
			return result
		}
		result := blameNode(a.Result, probe.ReasonNATExhaustion, "the node had no NAT port left")
		result.Message += "; give the SNAT rule more ports or addresses, or keep fewer connections to this destination"
		return result
	case node.OverflowsRose(start, end) && node.LacksNeighbour(a.Destination.Addr()):
		return blameNode(a.Result, probe.ReasonNoBuffers, "the node's neighbour table was full")
	// That is no proof: a rule may also exempt the probe from tracking, or put it in another zone.
	case a.Untracked && node.TracksConnections() && len(node.UnreadTables()) == 0:
		result := a.Result
		result.Message += "; conntrack has no entry for it, as when a rule on this node drops it"
		return result
	case a.isLocal:
		return a.withAcceptQueue()
	default:
		return withUnreadTables(a.Result, node.UnreadTables())
	}
	return a.Result
}

// withUnreadTables says that the node cannot be ruled out.
func withUnreadTables(result probe.Result, dataPaths []string) probe.Result {
	if len(dataPaths) > 0 {
		result.Message += "; the node's " + strings.Join(dataPaths, " or ") + " connection table cannot be read, and may be full"
	}
	return result
}

// withAcceptQueue names a full accept queue, which drops a SYN without a word.
func (a *Attempt) withAcceptQueue() probe.Result {
	result := a.Result
	if listener, full := sockdiag.FullListener(a.Destination); full {
		cause := fmt.Sprintf(", and the listener on this node has a full accept queue (backlog %d)", listener.Backlog)
		result.Message = strings.Replace(result.Message, eitherFault, cause, 1)
	}
	return result
}

func blameNode(result probe.Result, reason probe.Reason, cause string) probe.Result {
	result.Outcome, result.Reason, result.Blame = probe.Unknown, reason, probe.BlameNode
	result.Message = cause + ": " + strings.Replace(result.Message, eitherFault, "", 1)
	return result
}
