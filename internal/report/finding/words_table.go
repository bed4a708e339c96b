package finding

import (
	"fmt"

	"github.com/nolinger/nolinger/internal/report/format"
)

func (f Fact) tableWords() (message, fix string) {
	count := format.Count(f.Count)
	growTable := fmt.Sprintf("On the host: sysctl -w net.netfilter.nf_conntrack_max=%d (with kube-proxy, set conntrack.min to that too).", 2*f.Limit)
	switch f.Kind {
	case EntriesInUse:
		return f.inUse("conntrack entry", "conntrack entries") + choose(f.Detail != "", "; most are "+f.Detail, ""), growTable
	case TableDrops:
		return "The conntrack table is dropping packets, " + count + " so far", growTable
	default:
		return "Conntrack is dropping packets, " + count + " so far, though its table has room",
			"Run conntrack -S. If insert_failed rises too, packets race for one tuple: use --random-fully on SNAT rules, and a DNS cache on the node."
	}
}
