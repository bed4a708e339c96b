package doctor

import (
	"fmt"
	"math"
	"strconv"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/internal/node"
	"github.com/nolinger/nolinger/internal/report/format"
)

func (p *page) estimate(e *node.Estimate, table conntrack.Table) {
	text := fmt.Sprintf("%s, %s a second", format.Counted(uint64(e.Probes), "probe"), rate(e.Rate))
	if e.WithoutAddress > 0 {
		text += fmt.Sprintf(", %d with no address yet", e.WithoutAddress)
	}
	if e.NotCounted > 0 {
		text += fmt.Sprintf("; left out: %d exec, startup or inactive", e.NotCounted)
	}
	p.paragraph("Estimate   ", text+". Nothing was sent.")
	kubelet, worst := e.Kubelet, e.Kubelet.Worst
	if worst == nil {
		return
	}
	rows := [][]string{
		{"WOULD HOLD", "KUBELET", "NOLINGER"},
		{"TIME_WAIT on this node", format.Count(kubelet.TimeWaitNode), atMost(e.Nolinger.TimeWaitAtMost)},
	}
	if kubelet.TimeWaitEither > 0 {
		rows = append(rows, []string{"... on target or node (HTTP)", format.Count(kubelet.TimeWaitEither), "0"})
	}
	p.table(append(rows,
		[]string{"conntrack entries", ofTable(kubelet.ConntrackEntries, table), "about " + format.Count(e.Nolinger.ConntrackEntries)},
		[]string{"ports to " + clip(worst.Address, 22), demand(worst), "0 ephemeral"},
	))
	p.paragraph("  ", outlook(kubelet, table))
}

func rate(perSecond float64) string {
	if perSecond >= 100 {
		return format.Count(uint64(math.Round(perSecond)))
	}
	return strconv.FormatFloat(perSecond, 'g', 3, 64)
}

func atMost(n uint64) string {
	if n == 0 {
		return "0"
	}
	return "up to " + format.Count(n)
}

func ofTable(entries uint64, table conntrack.Table) string {
	if table.Max == nil || *table.Max == 0 {
		return format.Count(entries)
	}
	return share(entries, *table.Max)
}

func demand(d *node.Demand) string {
	text := format.Count(d.PortsAtMost)
	if d.Capacity != nil {
		text = share(d.PortsAtMost, *d.Capacity)
	}
	if d.Ports < d.PortsAtMost {
		return "up to " + text
	}
	return text
}

// outlook says whether the kubelet's way fits on this node.
func outlook(cost node.KubeletCost, table conntrack.Table) string {
	worst, tableKnown := cost.Worst, table.Entries != nil && table.Max != nil
	tableFills := tableKnown && *table.Max > 0 && *table.Entries+cost.ConntrackEntries > *table.Max
	switch {
	case worst.RunsOut() && tableFills:
		return "The kubelet's way would run out of ports and fill the conntrack table."
	case worst.RunsOut():
		return "The kubelet's way would run out of ports."
	case tableFills:
		return "The kubelet's way would fill the conntrack table, with what it holds now."
	case worst.Capacity == nil:
		return "The port range cannot be read, so whether this fits is unknown."
	case worst.PortsAtMost > *worst.Capacity:
		return "The kubelet's way may run out of ports, if it closes before the target does."
	case !tableKnown:
		return "The kubelet's way has enough ports; the conntrack limit is unknown."
	}
	return "The kubelet's way would fit on this node."
}
