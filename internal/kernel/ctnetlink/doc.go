// Package ctnetlink reads and changes the conntrack table. It needs CAP_NET_ADMIN,
// and changes entries in zone 0 only.
package ctnetlink
