package seccomp

import (
	"math"

	"golang.org/x/sys/unix"
)

// DeniesBPF reports whether a filter refuses bpf(2) to a thread that has the capability for it.
// Without that it is false, since runtimes' profiles allow the call once the capability is granted.
func DeniesBPF() bool {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil || mode != unix.SECCOMP_MODE_FILTER {
		return false
	}
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	if effective := uint64(sets[1].Effective)<<32 | uint64(sets[0].Effective); effective&(1<<unix.CAP_BPF|1<<unix.CAP_SYS_ADMIN) == 0 {
		return false
	}
	// The kernel itself answers an unknown command with EINVAL, and a security module with EACCES.
	_, _, errno := unix.Syscall(unix.SYS_BPF, math.MaxInt32, 0, 0)
	// A kernel that was built without the call lacks this setting too.
	return errno == unix.EPERM || errno == unix.ENOSYS && unix.Access("/proc/sys/kernel/unprivileged_bpf_disabled", unix.F_OK) == nil
}
