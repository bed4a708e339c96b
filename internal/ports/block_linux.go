package ports

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/sysctl"
)

// MaxHeld bounds the descriptors spent on keeping the kernel off a block.
const MaxHeld = 256

// Ephemeral is the range that the kernel picks source ports from.
func Ephemeral() Range {
	text, _ := sysctl.Text("ipv4/ip_local_port_range") // what cannot be read does not parse
	if span, err := sysctl.Ports(text); err == nil {
		return Range{span[0], span[1]}
	}
	return Range{32768, 60999} // Linux's default, for a sandbox without /proc
}

// ProberBlock avoids the ephemeral range and Kubernetes' NodePorts (30000-32767).
// If it cannot, it is small enough to be held.
func ProberBlock(ephemeral Range) Range {
	for _, block := range []Range{{61000, 62999}, {63536, 65535}, {28000, 29999}} {
		if !block.Overlaps(ephemeral) {
			return block
		}
	}
	return Range{61000, 61000 + MaxHeld - 1}
}

// ShieldBlock avoids the same, and the prober's block too. It is always small enough to be held.
func ShieldBlock(ephemeral, prober Range) Range {
	blocks := []Range{{63000, 63255}, {65280, 65535}, {27744, 27999}}
	for _, avoided := range []Range{ephemeral, {}} {
		for _, block := range blocks {
			if !block.Overlaps(prober) && !block.Overlaps(avoided) {
				return block
			}
		}
	}
	return blocks[0]
}

// Hold binds the ports of block that lie in the ephemeral range, since the kernel
// passes over a bound port when it picks one for a connect.
func Hold(block, ephemeral Range) (release func()) {
	var held []int
	for port := int(max(block.Low, ephemeral.Low)); port <= int(min(block.High, ephemeral.High)) && len(held) < MaxHeld; port++ {
		// A port that is in use cannot be held.
		if fd, err := Bind(netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port)), true); err == nil {
			held = append(held, fd)
		}
	}
	return func() {
		for _, fd := range held {
			_ = unix.Close(fd) // the descriptor is gone whatever close says
		}
	}
}

// AllInUse reports that some socket holds every ephemeral port.
func AllInUse() bool {
	fd, err := Bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0), false)
	if err == nil {
		_ = unix.Close(fd) // as above
	}
	return errors.Is(err, unix.EADDRINUSE)
}

// Bind returns a blocking TCP socket that is bound to an IPv4 address, with SO_REUSEADDR if it is shared.
func Bind(local netip.AddrPort, shared bool) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if shared {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: local.Addr().As4(), Port: int(local.Port())})
	}
	if err != nil {
		_ = unix.Close(fd) // as above
		return -1, err
	}
	return fd, nil
}
