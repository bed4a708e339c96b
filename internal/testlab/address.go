package testlab

import (
	"syscall"
	"testing"
)

// UnusedAddress is a loopback port that was free a moment ago.
func (n *Namespace) UnusedAddress(t testing.TB) string {
	t.Helper()
	// A child forked meanwhile would keep the listener open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener := n.Listen(t, "127.0.0.1:0")
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	return listener.Addr().String()
}
