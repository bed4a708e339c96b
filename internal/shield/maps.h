// What the programs share with the daemon.
#pragma once

#define MAX_DESTINATIONS 4096
#define PORT_WORDS 4

// The daemon's network namespace.
volatile const __u64 home_netns;
// One second in jiffies: the SO_LINGER that the kubelet gives its probe sockets, and no others.
volatile const __u64 probe_linger;
// The block of source ports. With a size of zero the verifier drops all steering.
volatile const __u32 block_low, block_size;

// Processes directly in this cgroup are the prober.
__u64 prober_cgroup;
// The daemon renews this while the conntrack table is full, so a stopped daemon's word lapses.
__u64 table_full_until;

struct endpoint {
	__u32 address[4];
	__u32 port;
};

// A destination's ports, a bit for each. The daemon sets a bit to offer the
// port, and whoever clears it owns the port.
struct ring {
	__u64 clean[PORT_WORDS];    // nothing of an earlier connection is in the way
	__u64 resting[PORT_WORDS];  // free here, but the target may still hold a connection
	__u64 reserved[PORT_WORDS]; // has a conntrack entry, with an old NAT decision
	__u64 connects;
	__u64 steered;
	__u64 failed;
	__u64 no_port_until; // until then the kernel is taken to have no port for this destination
	__u64 waiting_since; // when a steered connect began that has had no answer yet, or zero
	__u32 generation;    // changes when the ring goes to another destination
	__u32 first;         // where in the block bit 0 lies
	__u32 doubted;       // a steered connect failed, so the kernel's ports get their turn
	__u32 kernels_turn;  // the same for the next connect alone, reserved ports included
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_DESTINATIONS);
	__type(key, __u32);
	__type(value, struct ring);
} rings SEC(".maps");

// The value is an index of rings.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_DESTINATIONS);
	__type(key, struct endpoint);
	__type(value, __u32);
} destinations SEC(".maps");

// One attempt. Times are CLOCK_MONOTONIC nanoseconds, or zero for never.
struct record {
	__u64 began, connected, closed;
	__u32 ring, generation;
	__u32 source[4];
	__u32 retransmissions;
	__u32 error;
	__u16 port;      // the one that was lent, or zero
	__u8 last_state; // the TCP state before CLOSE, or zero if no SYN was sent
	__u8 sent;       // a SYN
	__u8 no_port;
	__u8 reserved;
	__u8 requested;
	__u8 replied;
	__u8 timestamps;
	__u8 answered; // by a segment, not by ICMP
	__u8 overdue;  // its SYN went unanswered for a second, which was reported at once
	__u8 padding[5];
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct record);
} attempts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 19);
} records SEC(".maps");

// Cgroups, other than the prober's, from which a kubelet was seen to probe.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, __u64);
	__type(value, __u8);
} sightings SEC(".maps");
