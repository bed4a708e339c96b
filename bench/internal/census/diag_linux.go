package census

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Sizes from linux/inet_diag.h.
const (
	requestSize = 56 // struct inet_diag_req_v2
	messageSize = 72 // struct inet_diag_msg
)

// A lister streams one namespace's TCP sockets. It makes no garbage per socket,
// as collecting that would be charged to the probes.
type lister struct {
	fd     int
	buffer [64 << 10]byte
}

// openLister opens the namespace at path, or our own if that is empty.
func openLister(path string) (*lister, error) {
	l := &lister{}
	open := func() (err error) {
		l.fd, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
		return os.NewSyscallError("sock_diag", err)
	}
	opened := make(chan error)
	go func() { opened <- within(path, open) }()
	if err := <-opened; err != nil {
		return nil, err
	}
	return l, nil
}

// within calls f in a namespace. The thread must come back: it may be the main
// one, which never ends, and whose namespace counts as the process's.
func within(path string, f func() error) error {
	if path == "" {
		return f()
	}
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err = enter(path); err == nil {
		err = f()
	}
	if lost := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); lost != nil {
		return os.NewSyscallError("setns", lost) // Still locked, the thread runs nothing else.
	}
	runtime.UnlockOSThread()
	return err
}

func enter(path string) error {
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
}

func (l *lister) each(family byte, visit func(local, peer netip.AddrPort, waiting bool)) error {
	var request [unix.NLMSG_HDRLEN + requestSize]byte
	binary.NativeEndian.PutUint32(request[0:], uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	request[16], request[17] = family, unix.IPPROTO_TCP
	binary.NativeEndian.PutUint32(request[20:], (1<<unix.BPF_TCP_NEW_SYN_RECV-1)&^(1<<unix.BPF_TCP_LISTEN))
	if _, err := unix.Write(l.fd, request[:]); err != nil {
		return os.NewSyscallError("sock_diag", err)
	}
	for {
		n, err := unix.Read(l.fd, l.buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("sock_diag", err)
		}
		for rest := l.buffer[:n]; len(rest) >= unix.NLMSG_HDRLEN; {
			size := int(binary.NativeEndian.Uint32(rest))
			body := rest[unix.NLMSG_HDRLEN:size]
			if kind := binary.NativeEndian.Uint16(rest[4:]); kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
				if errno := -int32(binary.NativeEndian.Uint32(body)); errno != 0 {
					return os.NewSyscallError("sock_diag", unix.Errno(errno))
				}
				return nil
			}
			if len(body) >= messageSize {
				visit(addrPort(family, body[8:], body[4:]), addrPort(family, body[24:], body[6:]), body[1] == unix.BPF_TCP_TIME_WAIT)
			}
			rest = rest[min((size+3)&^3, len(rest)):]
		}
	}
}

func addrPort(family byte, address, port []byte) netip.AddrPort {
	ip := netip.AddrFrom4([4]byte(address))
	if family == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(address)).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
}
