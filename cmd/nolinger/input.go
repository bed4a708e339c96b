package main

import (
	"context"
	"io"
)

// interruptible lets a signal end the wait for standard input, which a stalled pipe would not.
type interruptible struct {
	ctx context.Context
	in  io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	// An abandoned read must not write into the caller's memory.
	var n int
	buffer, done := make([]byte, min(len(into), 64<<10)), make(chan error, 1)
	go func() {
		var err error
		n, err = r.in.Read(buffer)
		done <- err
	}()
	select {
	case err := <-done:
		return copy(into, buffer[:n]), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
