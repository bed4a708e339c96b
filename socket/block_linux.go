package socket

import (
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// maxHeld bounds the descriptors spent on keeping the kernel off our ports.
const maxHeld = 256

// ephemeralRange is the range that the kernel picks source ports from.
func ephemeralRange() PortRange {
	var ports PortRange
	text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err == nil {
		_, err = fmt.Sscan(string(text), &ports.Low, &ports.High)
	}
	if err != nil {
		return PortRange{32768, 60999} // Linux's default, for a sandbox without /proc
	}
	return ports
}

// defaultBlock avoids the ephemeral range and Kubernetes' NodePorts
// (30000-32767). If it cannot, it is small enough to be held.
func defaultBlock(ephemeral PortRange) PortRange {
	for _, block := range []PortRange{{61000, 62999}, {63536, 65535}, {28000, 29999}} {
		if !block.overlaps(ephemeral) {
			return block
		}
	}
	return PortRange{61000, 61000 + maxHeld - 1}
}

// holdPorts binds the ports of block that lie in the ephemeral range: the kernel
// passes over a bound port when it picks one for a connect. It returns the descriptors.
func holdPorts(block, ephemeral PortRange) []int {
	anywhere := netip.IPv4Unspecified()
	if !hostStack().ipv4 {
		anywhere = netip.IPv6Unspecified()
	}
	var held []int
	for port := int(max(block.Low, ephemeral.Low)); port <= int(min(block.High, ephemeral.High)) && len(held) < maxHeld; port++ {
		// A port that cannot be held is in use; the rings pass over it for the same reason.
		if fd, err := openSocket(netip.AddrPortFrom(anywhere, uint16(port))); err == nil {
			held = append(held, fd)
		}
	}
	return held
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // the descriptor is gone whatever close says
	}
}
