package doctor

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// checkListener tells by a bind whether address is taken, which sends no packet. With
// SO_REUSEADDR it ignores TIME_WAIT, and cannot keep a starting daemon from its port.
func checkListener(address netip.AddrPort) error {
	ip, port := address.Addr().Unmap(), int(address.Port())
	family, local := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16(), Port: port})
	if ip.Is4() {
		family, local = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, local))
	}
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return nil
	case err == nil, errors.Is(err, unix.EADDRNOTAVAIL):
		return fmt.Errorf("no daemon at %s", address)
	}
	return fmt.Errorf("look for a daemon at %s: %w", address, err)
}
