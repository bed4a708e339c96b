// Package route asks the routing table of this network namespace.
package route
