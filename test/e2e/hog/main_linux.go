// Hog makes the test node run short. It prints a line once it has, and holds on until its input ends.
//
//	hog ports   binds every ephemeral port
//	hog table   fills the conntrack table with open connections, and takes each place that comes free
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const longest = 10 * time.Minute

// Nothing else uses this address, so a port can be bound even while a connection has it.
var loopback = [4]byte{127, 0, 0, 2}

func main() {
	if !bytes.Contains(must(os.ReadFile("/proc/cmdline")), []byte("nolinger.guest=")) {
		log.Fatal("this starves a machine, and runs only in a test guest")
	}
	hog := map[string]func(){"ports": holdPorts, "table": floodTable}[os.Args[len(os.Args)-1]]
	if hog == nil {
		log.Fatal("usage: hog ports|table")
	}
	time.AfterFunc(longest, func() { log.Fatal("nobody ended this") })
	go hog()
	must(io.Copy(io.Discard, os.Stdin))
}

func holdPorts() {
	var low, high int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"))), &low, &high))
	for port := low; port <= high; port++ {
		fd, address := newSocket(), &unix.SockaddrInet4{Addr: loopback, Port: port}
		err := unix.Bind(fd, address)
		// The daemon binds a port for a moment, to see whether any is left.
		for tries := 0; errors.Is(err, unix.EADDRINUSE) && tries < 300; tries++ {
			time.Sleep(100 * time.Millisecond)
			err = unix.Bind(fd, address)
		}
		check(err)
	}
	fmt.Println("holding", high-low+1, "ports")
}

func floodTable() {
	// The wait for each connect that is dropped also sets the flood's rate.
	const waitMilliseconds, dropsWhenFull = 25, 20
	listener, address := newSocket(), &unix.SockaddrInet4{Addr: loopback, Port: 9}
	check(unix.Bind(listener, address))
	check(unix.Listen(listener, unix.SOMAXCONN))
	held, dropped := 0, 0
	announce := sync.OnceFunc(func() { fmt.Println("holding", held, "connections") })
	for {
		fd := newSocket()
		// A reset at the end frees the entry soon, and leaves no TIME_WAIT.
		check(unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
		if err := unix.Connect(fd, address); !errors.Is(err, unix.EINPROGRESS) {
			check(err)
		}
		connecting := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		_, _ = unix.Poll(connecting, waitMilliseconds) // An interrupted wait counts as a drop.
		if connecting[0].Revents == unix.POLLOUT {
			_, _, _ = unix.Accept(listener) // Only makes room in the backlog.
			held, dropped = held+1, 0
			continue
		}
		check(unix.Close(fd))
		if dropped++; dropped == dropsWhenFull {
			announce()
		}
	}
}

func newSocket() int { return must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
