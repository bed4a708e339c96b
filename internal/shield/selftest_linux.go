package shield

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/kernel/sysctl"
	"github.com/nolinger/nolinger/internal/ports"
)

const selfTestPatience = 2 * time.Second

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// selfTest tries on loopback what steering relies on. It needs no ephemeral port.
func (l *lender) selfTest(p *programs) error {
	listener, err := listenIn(l.block)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := tryHelpers(p, listener); err != nil {
		return err
	}
	if l.table.isFull(time.Now()) {
		return nil // a connect would fail, and this is when the shield is needed
	}
	to := listener.Addr().(*net.TCPAddr).AddrPort()
	for port := to.Port() - 1; port >= l.block.Low; port-- {
		if err = l.tryReuse(listener, netip.AddrPortFrom(loopback, port), to); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return err
}

// listenIn takes the highest port of the block that is free.
func listenIn(block ports.Range) (listener *net.TCPListener, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	for port := block.High; port > block.Low; port-- {
		var plain net.Listener
		if plain, err = config.Listen(context.Background(), "tcp4", netip.AddrPortFrom(loopback, port).String()); err == nil {
			return plain.(*net.TCPListener), nil
		}
	}
	return nil, err
}

// tryHelpers checks that the programs know a probe socket, and can set its SO_REUSEADDR.
func tryHelpers(p *programs, listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(descriptor uintptr) {
		fd := int(descriptor)
		cookie, cookieErr := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_COOKIE)
		err = errors.Join(cookieErr, p.TrialCookie.Set(cookie),
			unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1, Linger: 1}),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 0))
		if err == nil {
			err = runIterator(p)
		}
		if reused, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR); err == nil && reused == 0 {
			err = errors.New("on this kernel eBPF cannot set SO_REUSEADDR, which takes Linux 6.1")
		}
	})
	return errors.Join(controlErr, err)
}

func runIterator(p *programs) error {
	iterator, err := link.AttachIter(link.IterOptions{Program: p.TryHelpers})
	if err != nil {
		return err
	}
	defer iterator.Close()
	run, err := iterator.Open()
	if err != nil {
		return err
	}
	defer run.Close()
	_, err = io.Copy(io.Discard, run)
	return err
}

// tryReuse connects twice from one port: the second time over the first one's
// TIME_WAIT socket and its reserved entry.
func (l *lender) tryReuse(listener *net.TCPListener, from, to netip.AddrPort) error {
	tuple := ctnetlink.TCP(from, to)
	timestamps, _ := sysctl.Number("ipv4/tcp_timestamps") // without them TIME_WAIT is waited out, and not tried here
	err := connectOnce(listener, from, timestamps != 0)
	if err == nil {
		_, _, err = l.sockets.Find(from, to)
	}
	if err == nil {
		_, err = l.table.conn.Keep(tuple, entryLife)
	}
	if err == nil {
		err = connectOnce(listener, from, false)
	}
	_, deleteErr := l.table.conn.Delete(tuple)
	return errors.Join(err, deleteErr)
}

func connectOnce(listener *net.TCPListener, from netip.AddrPort, graceful bool) error {
	deadline := time.Now().Add(selfTestPatience)
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(from), Deadline: deadline, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) }) // or the bind fails
	}}
	conn, err := dialer.Dial("tcp4", listener.Addr().String())
	if err != nil {
		return fmt.Errorf("a connect from the block failed: %w", err)
	}
	client := conn.(*net.TCPConn)
	defer client.Close()
	if err := errors.Join(listener.SetDeadline(deadline), client.SetDeadline(deadline)); err != nil {
		return err
	}
	server, err := listener.Accept()
	if err != nil {
		return err
	}
	defer server.Close()
	if !graceful {
		return errors.Join(client.SetLinger(0), client.Close())
	}
	if err := errors.Join(client.CloseWrite(), server.Close()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, client)
	return err
}
