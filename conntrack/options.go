package conntrack

import "log/slog"

// Accounting says where the figures come from.
type Accounting string

// The accounting modes.
const (
	Auto    Accounting = "auto"    // eBPF where the kernel allows it, otherwise netlink
	EBPF    Accounting = "ebpf"    // eBPF, or fail to open
	Netlink Accounting = "netlink" // no eBPF, so no counts of connects
	Off     Accounting = "off"     // empty snapshots; Forget, Drops, Counters and DataPaths still work
)

// Options configures a [Monitor]. The zero value reads all that it may, and logs nothing.
type Options struct {
	// Accounting is Auto if empty. eBPF needs CAP_BPF and CAP_PERFMON.
	Accounting Accounting
	// OwnPorts is the first and last port of the caller's source-port block.
	// If zero, the kernel picks the ports and Snapshot.Own is unavailable.
	OwnPorts [2]uint16
	// Logger is told once of each thing that cannot be read, and by [Monitor.Run]
	// of each change of the verdict. Nil discards.
	Logger *slog.Logger
}
