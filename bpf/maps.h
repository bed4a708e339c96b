// The maps that the programs share.
#pragma once

struct counts {
	__u64 attempts;    // connects begun
	__u64 unsent;      // of those, the ones that ended before a SYN was sent
	__u64 no_port;     // of those, the ones that found no source port
	__u64 new_entries; // conntrack entries created
	__u64 last_seen;   // CLOCK_MONOTONIC nanoseconds, for ageing
};

struct destination_key {
	__u64 netns;      // a cookie: unlike an inode number, never reused
	__u32 address[4]; // network order; IPv4 is mapped into IPv6
	__u16 port;
	__u16 padding[3];
};

// An LRU map evicts without telling, so admissions are counted: those that are
// neither present nor aged out have overflowed.
struct totals {
	struct counts home;
	__u64 destinations_admitted;
	__u64 consumers_admitted;
};

// The loader's network namespace, whose totals are never evicted.
volatile const __u64 home_netns;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct totals);
} totals SEC(".maps");

// A flood of one-off keys evicts its own kind first, and leaves the busy ones.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct destination_key);
	__type(value, struct counts);
} destinations SEC(".maps");

#define EEXIST 17

enum event { ATTEMPT, UNSENT, NO_PORT, NEW_ENTRY };

// Atomic even on a per-CPU value: a softirq can interrupt one program with another.
static __always_inline void add(struct counts *counts, enum event event)
{
	if (event == ATTEMPT)
		__sync_fetch_and_add(&counts->attempts, 1);
	if (event == UNSENT || event == NO_PORT)
		__sync_fetch_and_add(&counts->unsent, 1);
	if (event == NO_PORT)
		__sync_fetch_and_add(&counts->no_port, 1);
	if (event == NEW_ENTRY)
		__sync_fetch_and_add(&counts->new_entries, 1);
}

static __always_inline struct counts first_counts(enum event event, __u64 now)
{
	return (struct counts){
		.attempts = event == ATTEMPT,
		.unsent = event == UNSENT || event == NO_PORT,
		.no_port = event == NO_PORT,
		.new_entries = event == NEW_ENTRY,
		.last_seen = now,
	};
}

// Returns 0 if another CPU was first. No lookup should follow a new key's
// insertion: that would mark it as busy.
static __always_inline int admit(void *map, void *key, void *value, __u64 *admitted)
{
	if ((int)bpf_map_update_elem(map, key, value, BPF_NOEXIST) == -EEXIST)
		return 0;
	// A refused insertion is admitted and absent, so it shows as overflow too.
	__sync_fetch_and_add(admitted, 1);
	return 1;
}

static __always_inline void add_keyed(void *map, void *key, __u64 *admitted, enum event event, __u64 now)
{
	struct counts *counts = bpf_map_lookup_elem(map, key);

	if (counts) {
		add(counts, event);
		counts->last_seen = now;
		return;
	}

	struct counts first = first_counts(event, now);
	if (admit(map, key, &first, admitted))
		return;
	counts = bpf_map_lookup_elem(map, key);
	if (counts)
		add(counts, event);
}

static __always_inline struct totals *cpu_totals(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&totals, &zero);
}
