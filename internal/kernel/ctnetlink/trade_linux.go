package ctnetlink

import (
	"bytes"
	"os"
	"time"

	"github.com/ti-mo/conntrack"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Trade deletes one entry to make room for another, as [Conn.Create] makes it,
// and reports whether that one got the place. A flood takes a free place within
// microseconds, so both requests go in one system call, which the library cannot do.
func (c *Conn) Trade(old, wanted Tuple, life time.Duration) (made bool, err error) {
	// A packet that is being refused holds a place for a moment too.
	const tries = 4
	for _, tuple := range []Tuple{old, wanted} {
		if _, err := tuple.flow(); err != nil { // a deletion without a tuple would flush the table
			return false, err
		}
	}
	create := newRequest(nil, nl.IPCTNL_MSG_CT_NEW, unix.NLM_F_CREATE|unix.NLM_F_EXCL, wanted).
		withTuple(nl.CTA_TUPLE_REPLY, Tuple{wanted.Protocol, wanted.Destination, wanted.Source}).
		with(nl.CTA_TIMEOUT, nl.BEUint32Attr(uint32(life.Seconds()))).
		with(nl.CTA_STATUS, nl.BEUint32Attr(uint32(keptStatus)))
	batch := append(newRequest(nil, nl.IPCTNL_MSG_CT_DELETE, 0, old), bytes.Repeat(create, tries)...)
	fd, err := openPlain()
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	// The kernel has acted once this returns, and Keep tells how it went.
	if err := unix.Sendto(fd, batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return false, os.NewSyscallError("sendto", err)
	}
	return c.Keep(wanted, life)
}

const keptStatus = conntrack.StatusConfirmed | conntrack.StatusSeenReply | conntrack.StatusAssured
