// Package neighbour reads the ARP and IPv6 neighbour tables. A full one drops a
// SYN without telling the socket, so it is known only by these two signs.
package neighbour
