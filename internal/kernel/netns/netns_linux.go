package netns

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// InProcess runs work in the network namespace of the process. The caller may be
// locked to a thread that has entered another; a new goroutine never runs on such a thread.
func InProcess(work func()) {
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

// Within runs work on the calling thread, in another namespace. If the thread
// cannot come back it stays locked, so that no other goroutine runs there.
func Within(namespace *os.File, work func() error) error {
	runtime.LockOSThread()
	home, err := netns.GetFromPath("/proc/thread-self/ns/net")
	if err == nil {
		defer home.Close()
		// Entering our own first proves that there is a way back.
		err = os.NewSyscallError("setns", netns.Set(home))
	}
	if err == nil {
		err = os.NewSyscallError("setns", netns.Set(netns.NsHandle(namespace.Fd())))
	}
	if err == nil {
		err = work()
		if lost := netns.Set(home); lost != nil {
			return os.NewSyscallError("setns", lost)
		}
	}
	runtime.UnlockOSThread()
	return err
}

// Cookie names the calling thread's namespace as eBPF programs do. Unlike an inode number, it is never reused.
func Cookie() (uint64, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("socket: %w", err)
	}
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		err = fmt.Errorf("getsockopt SO_NETNS_COOKIE (needs Linux 5.15): %w", err)
	}
	return cookie, errors.Join(err, unix.Close(fd))
}
