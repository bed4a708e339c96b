// Package conntrack reports what the kernel holds for a network namespace:
// ephemeral ports per destination, TIME_WAIT sockets and conntrack entries. It
// reads them with eBPF where it may, and with netlink otherwise. It also
// deletes single conntrack entries.
//
// A [Monitor] is about the network namespace of the process, whichever thread
// calls it. Whoever opens one closes it. Monitor exists on Linux only.
//
// The other types are aliases. Their fields are described at
// [github.com/nolinger/nolinger/internal/node.Snapshot] and beside it.
package conntrack
