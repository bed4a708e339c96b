//go:build !linux

package main

import _ "embed"

// The pattern matches no file, on purpose. The go command resolves it before it
// compiles anything, so its message stands in for every undefined system call.
//
//go:embed "nolinger runs only on Linux; build it with GOOS=linux"
var unsupported string
