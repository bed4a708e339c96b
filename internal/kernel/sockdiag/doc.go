// Package sockdiag asks the kernel about the TCP and UDP sockets of the calling thread's
// network namespace. It needs no privilege.
package sockdiag
