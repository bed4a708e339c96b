package shield

import (
	"net/netip"
	"time"

	"github.com/nolinger/nolinger/conntrack"
)

// Mode is how much the shield does.
type Mode string

// The modes. Auto can be asked for, but is never the one in effect.
const (
	Off     Mode = "off"
	Observe Mode = "observe"
	On      Mode = "on"
	Auto    Mode = "auto"
)

// A Destination is where the prober sends some of its probes.
type Destination struct {
	// Address is an IP address and port, or else a name and port.
	Address string
	// Pod is "namespace/name". It and PodUID are empty for the probes of a file.
	Pod, PodUID string
	// Probes is how many probes go there, and so may overlap.
	Probes int
	// Refused, if not empty, says why the destination is only listed.
	Refused string
}

// Status is the document of /api/v1/shield.
type Status struct {
	// Mode is the one in effect, and Requested that of --shield.
	Mode      Mode `json:"mode"`
	Requested Mode `json:"requested"`
	// Cgroup is where the programs are attached, or empty.
	Cgroup string `json:"cgroup"`
	// Ports is the block that is lent from, as LOW-HIGH. It is empty unless Mode is On.
	Ports string `json:"ports"`
	// Findings say why the shield does less than it was asked to. The list is never nil.
	Findings []conntrack.Finding `json:"findings"`
	// Totals go on counting destinations that are gone.
	Totals Counts `json:"totals"`
	// ReservedEntries are held for destinations, and SpareEntries for those that start while the table is full.
	ReservedEntries int `json:"reserved_entries"`
	SpareEntries    int `json:"spare_entries"`
	// TableFull says that probes now go over reserved entries.
	TableFull bool `json:"table_full"`
	// Destinations is in order of pod and address, and never nil.
	Destinations []DestinationStatus `json:"destinations"`
	// LeftOut counts the destinations past the limit, which are neither listed nor shielded.
	LeftOut int `json:"left_out"`
}

// Counts are of the prober's connects. Go's dialer makes three for a probe that finds no port.
type Counts struct {
	Connects uint64 `json:"connects"`
	// Steered connects took their port from the shield.
	Steered        uint64 `json:"steered"`
	FailedConnects uint64 `json:"failed_connects"`
	// ThroughShortage is the steered connects that succeeded while the table was full or every ephemeral port was in use.
	ThroughShortage uint64 `json:"through_shortage"`
}

// DestinationStatus counts from when the destination's pod or probe appeared.
type DestinationStatus struct {
	Address string `json:"address"`
	Pod     string `json:"pod"`
	Counts
	// Shielded says that its probes are steered. If not, Why gives the cause.
	Shielded        bool   `json:"shielded"`
	Why             string `json:"why,omitempty"`
	ReservedEntries int    `json:"reserved_entries"`
	// LastAttempt is nil until a connection has ended.
	LastAttempt *Attempt `json:"last_attempt"`
}

// Outcome is how far a connect got.
type Outcome string

// The outcomes.
const (
	Connected Outcome = "connected"
	Refused   Outcome = "refused"
	// Unanswered means that the prober gave up first.
	Unanswered Outcome = "unanswered"
	// Unreachable is for want of a route, or by an ICMP error.
	Unreachable Outcome = "unreachable"
	// NoPort means that the kernel found no source port, so nothing was sent.
	NoPort Outcome = "no_port"
)

// An Attempt is one connection of the prober, as the kernel saw it. It cannot
// tell which of a destination's probes made it, nor what a reply said.
type Attempt struct {
	// Time is when the connect began.
	Time    time.Time `json:"time"`
	Outcome Outcome   `json:"outcome"`
	Steered bool      `json:"steered"`
	// ConnectSeconds is the handshake's time, or zero. Seconds runs until the prober closed.
	ConnectSeconds  float64 `json:"connect_seconds"`
	Seconds         float64 `json:"duration_seconds"`
	Retransmissions uint32  `json:"retransmissions"`
	// Requested and Replied say that data was sent, and that some came before the prober closed.
	Requested bool `json:"requested"`
	Replied   bool `json:"replied"`
	// Reset says that the target reset a connection that was open.
	Reset bool `json:"reset"`
	// TableFull says that the conntrack table had next to no room during the attempt.
	TableFull bool `json:"table_full"`
	// Reserved says that it went over a reserved entry, and so needed no room.
	Reserved bool `json:"reserved"`
}

// troubled tells an attempt that cannot have passed.
func (a *Attempt) troubled() bool { return a.Outcome != Connected || a.Requested && !a.Replied }

// History is what an explanation needs of a [Shield].
type History interface {
	// Attempts returns the recorded attempts that began between from and to, oldest
	// first: a destination's latest 64, and besides its latest 64 that did not connect or got no reply.
	Attempts(destination netip.AddrPort, from, to time.Time) []Attempt
}
