// Package daemon runs probes on schedule, judges whose fault a failure is, and
// keeps each probe's state. It is what `nolinger run` is built on, and can be
// embedded in another program.
//
// Describe probes with package probe. Whoever calls [New] calls [Daemon.Run],
// which releases everything when it returns.
package daemon
