package check

import (
	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

// runTCP is the way of a host whose name needs resolving.
func runTCP(spec *probe.Spec, dials *dials) Attempt {
	_, err := dials.dial(spec.Address())
	return judgeConnect(dials.end(err))
}

func judgeConnect(report socket.Report) Attempt {
	report.Response = 0
	if !report.Connected {
		return judgeFault(report)
	}
	return passed(report, "connected")
}
