package daemon

import (
	"net/netip"
	"time"
)

// calmNode stands in for a node that is known to have dropped nothing. Unlike the node, it may be asked on a loop.
type calmNode struct{ guard *guard }

func (n calmNode) TracksConnections() bool { return n.guard.TracksConnections() }
func (n calmNode) UnreadTables() []string  { return n.guard.UnreadTables() }

func (calmNode) DropsRose(_, _ time.Time) bool        { return false }
func (calmNode) InsertFailedRose(_, _ time.Time) bool { return false }
func (calmNode) LacksNATPort() bool                   { return false }
func (calmNode) NearlyFullSince(time.Time) bool       { return false }
func (calmNode) OverflowsRose(_, _ time.Time) bool    { return false }
func (calmNode) LacksNeighbour(netip.Addr) bool       { return false }
