package page

import (
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestRowSaysWhyThePacketEngineIsNotInUse(t *testing.T) {
	t.Parallel()
	where := testlab.NewNamespace(t)
	b := startBrowser(t, where)
	address := where.UnusedAddress(t)
	startDaemon(t, where, address, "--engine=packet", often("local", "http://"+serve(t, where, "127.0.0.1:0", app)))
	b.open(t, behindProxy(t, where, address))
	b.expect(t, `all("#probe-list td:nth-child(2) > :last-child")`, "Not on the packet engine: the target is on this node")
}
