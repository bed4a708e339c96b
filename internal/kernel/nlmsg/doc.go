// Package nlmsg streams netlink dumps. The libraries gather a dump whole, and a
// full conntrack table would not fit in the daemon's memory that way.
package nlmsg
