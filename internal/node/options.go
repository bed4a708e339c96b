package node

import "log/slog"

// Accounting says where the figures come from.
type Accounting string

// The accounting modes, which package conntrack explains.
const (
	Auto    Accounting = "auto"
	EBPF    Accounting = "ebpf"
	Netlink Accounting = "netlink"
	Off     Accounting = "off"
)

// Options configures a [Sampler]. The zero value reads all that it may, and logs nothing.
type Options struct {
	// Accounting is Auto if empty. eBPF needs CAP_BPF and CAP_PERFMON.
	Accounting Accounting
	// OwnPorts is the first and last port of the caller's source-port block.
	// If zero, the kernel picks the ports and Snapshot.Own is unavailable.
	OwnPorts [2]uint16
	// Logger is told once of each thing that cannot be read, and by [Sampler.Run]
	// of each change of the verdict. Nil discards.
	Logger *slog.Logger
}
