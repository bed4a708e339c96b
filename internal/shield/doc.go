// Package shield keeps another prober's connections, as a rule the kubelet's,
// working on a node that has run out of ports or conntrack entries.
//
// eBPF programs on the prober's cgroup lend each probe socket a source port from
// a block, and report the connection when it ends. The daemon alone decides which
// ports the programs may lend, and keeps a few conntrack entries of each
// destination for the time when the table is full. With no port to lend, or no
// daemon, a connect is the kernel's, as it would be without the shield.
//
// Nothing is pinned. The programs go with [Shield.Run] or with the process, and
// the entries expire soon after.
package shield

// Version 3 of the instruction set has the atomic operations that lend a port.
//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -tags linux -go-package shield -type record bpf shield.c -- -O2 -Wall -Werror -mcpu=v3 -I../../bpf
