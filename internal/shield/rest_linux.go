package shield

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// How long a port rests, by what the target may still hold of its last connection.
// A reset can be lost, and nothing tells that it was.
const (
	// restClean lets stray packets die. The target holds at most a TIME_WAIT socket, which a SYN takes over.
	restClean = 100 * time.Millisecond
	// restUnacknowledged is for a target that sent after our FIN. It sends again, and gets another reset.
	restUnacknowledged = 10 * time.Second
	// restReset outlasts a gateway's entry, which a SYN would revive with its old NAT and firewall decision.
	restReset = 12 * time.Second
	// restExpiring is for a target in FIN_WAIT2, which ends within about a minute.
	restExpiring = 70 * time.Second
	// restUnanswered outlasts the entry that a gateway keeps for a SYN which got no answer, or only an ICMP error.
	restUnanswered = 125 * time.Second
	// restOpen is for a target that stays open until its application closes.
	restOpen = 10 * time.Minute
)

// restAfter is the rest that an attempt calls for by itself.
func restAfter(record *bpfRecord) time.Duration {
	switch outcome := record.outcome(); {
	case outcome == Refused && record.Answered != 0, record.Sent == 0:
		return restClean
	case outcome != Connected:
		return restUnanswered
	case record.sentFINFirst() && record.Error != uint32(unix.ETIMEDOUT):
		// Data after our FIN shows as a reset too, though it is we who send one.
		return restUnacknowledged
	case record.wasReset():
		return restReset
	case record.LastState == unix.BPF_TCP_LAST_ACK && record.Error == 0:
		return restClean
	case record.LastState == unix.BPF_TCP_CLOSE_WAIT:
		return restExpiring
	}
	return restOpen
}

// A wait is a port on its way back: returning until its tuple is free here, and then resting.
type wait struct {
	ring   *ring
	bit    int
	source netip.Addr
	// laterSources must be free too. An earlier daemon may have lent the port on several routes.
	laterSources []netip.Addr
	// connected and timestamps are of its last connection.
	connected, timestamps bool
	ended                 time.Time
	rest                  time.Duration

	resting bool
	due     time.Time
	index   int // in the queue
}

func (w *wait) takeNextSource() {
	w.source, w.laterSources, w.rest = w.laterSources[0], w.laterSources[1:], max(w.rest, restUnacknowledged)
	// Only a tuple that a connect could take was ever reserved.
	entry := w.ring.entries[w.bit]
	w.timestamps = entry != nil && entry.source == w.source
}

// waits is a heap with the next one due first.
type waits []*wait

func (q waits) Len() int           { return len(q) }
func (q waits) Less(i, j int) bool { return q[i].due.Before(q[j].due) }

func (q waits) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *waits) Push(item any) {
	w := item.(*wait)
	w.index, *q = len(*q), append(*q, w)
}

func (q *waits) Pop() any {
	last := (*q)[len(*q)-1]
	(*q)[len(*q)-1], *q = nil, (*q)[:len(*q)-1]
	return last
}
