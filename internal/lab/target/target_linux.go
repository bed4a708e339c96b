package target

import (
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

const endOfRequest = "\r\n\r\n"

var reply = []byte("HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n")

// A Server is meant to have a process to itself: only exit releases it.
type Server struct {
	epoll     int
	listeners map[int]bool
	// matched is how much of endOfRequest each waiting connection has just sent.
	matched map[int]int
	buffer  [4096]byte
}

// New returns a server with no listener.
func New() (*Server, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return &Server{epoll: epoll, listeners: map[int]bool{}, matched: map[int]int{}}, nil
}

// Listen opens a free port of an IPv4 address. Call it before Serve.
func (s *Server) Listen(address netip.Addr) (port uint16, err error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: address.As4()}); err != nil {
		return 0, os.NewSyscallError("bind", err)
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return 0, os.NewSyscallError("listen", err)
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		return 0, os.NewSyscallError("getsockname", err)
	}
	s.listeners[fd] = true
	return uint16(bound.(*unix.SockaddrInet4).Port), s.watch(fd)
}

// Serve returns only on an error.
func (s *Server) Serve() error {
	events := make([]unix.EpollEvent, 256)
	for {
		n, err := unix.EpollWait(s.epoll, events, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("epoll_wait", err)
		}
		for _, event := range events[:n] {
			if fd := int(event.Fd); s.listeners[fd] {
				s.accept(fd)
			} else {
				s.advance(fd)
			}
		}
	}
}

func (s *Server) watch(fd int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, fd, &event))
}

// accept takes one connection, as an accept that finds none costs nearly as much.
func (s *Server) accept(listener int) {
	// The raw call, because unix.Accept4 allocates the peer's address.
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	if errno == 0 && s.advance(int(fd)) && s.watch(int(fd)) != nil {
		s.drop(int(fd))
	}
}

// advance reads from a connection, and reports whether it is still open.
func (s *Server) advance(fd int) bool {
	n, err := unix.Read(fd, s.buffer[:])
	if errors.Is(err, unix.EAGAIN) {
		return true
	}
	if n > 0 {
		if matched := match(s.matched[fd], s.buffer[:n]); matched < len(endOfRequest) {
			s.matched[fd] = matched
			return true
		}
		// MSG_MORE lets the FIN share the reply's packet. A lost reply is the prober's to report.
		_ = unix.Send(fd, reply, unix.MSG_MORE|unix.MSG_NOSIGNAL)
	}
	s.drop(fd)
	return false
}

func (s *Server) drop(fd int) {
	delete(s.matched, fd)
	unix.Close(fd)
}

// match carries the search for endOfRequest through more data.
func match(matched int, data []byte) int {
	for _, b := range data {
		switch b {
		case endOfRequest[matched]:
			if matched++; matched == len(endOfRequest) {
				return matched
			}
		case '\r':
			matched = 1
		default:
			matched = 0
		}
	}
	return matched
}
