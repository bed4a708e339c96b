//go:build !linux

package seccomp

// DeniesBPF is false where there is no seccomp.
func DeniesBPF() bool { return false }
