//go:build ignore

// Programs that steer and watch a prober's connects. None ever refuses one.

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "maps.h"

char licence[] SEC("license") = "Dual MIT/GPL";

#define ALLOW 1
#define NO_PORT_NS (30 * 1000000000ULL)
// An HTTP probe's connect outlives the probe by minutes, so its end would tell too late.
#define ANSWER_NS (250 * 1000000ULL)
// A bind fails if someone else has the port.
#define BIND_TRIES 3

// Either a struct sockaddr_in or a struct sockaddr_in6, for any address.
struct any_address {
	__u16 family;
	__be16 port;
	__u32 zeros[6];
};

static __always_inline int is_probe_socket(struct sock *sk)
{
	return sk->sk_lingertime == probe_linger && sk->__sk_common.skc_net.net->net_cookie == home_netns;
}

static __always_inline __u32 bit_number(__u64 bit)
{
	__u64 below = bit - 1;

	below -= below >> 1 & 0x5555555555555555;
	below = (below & 0x3333333333333333) + (below >> 2 & 0x3333333333333333);
	return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

// Takes the lowest bit of a set, so that few ports are in use. Returns -1 if it got none.
static __always_inline int take(__u64 set[PORT_WORDS])
{
	for (int i = 0; i < PORT_WORDS; i++) {
		// Another CPU may take the same bit first.
		for (int tries = 0; tries < 4; tries++) {
			__u64 word = *(volatile __u64 *)&set[i], bit = word & -word;
			if (!word)
				break;
			if (__sync_fetch_and_and(&set[i], ~bit) & bit)
				return 64 * i + bit_number(bit);
		}
	}
	return -1;
}

// A port that may fail is lent only where the kernel's own is likelier to.
// The function is global so that the verifier goes through it once.
__noinline int choose(__u32 index, struct record *attempt)
{
	struct ring *ring = bpf_map_lookup_elem(&rings, &index);
	if (!block_size || !ring || !attempt)
		return 0;
	int no_port = attempt->began < ring->no_port_until;
	__u64 waiting_since = ring->waiting_since;

	if (waiting_since && attempt->began > waiting_since + ANSWER_NS) {
		ring->waiting_since = 0;
		ring->doubted = 1;
	}
	if (ring->kernels_turn && !no_port) {
		ring->kernels_turn = 0;
		return 0;
	}
	int bit = attempt->began < table_full_until ? take(ring->reserved) : -1;
	attempt->reserved = bit >= 0;
	if (bit < 0 && (no_port || !ring->doubted))
		bit = take(ring->clean);
	if (bit < 0 && no_port)
		bit = take(ring->resting);
	return bit < 0 ? 0 : block_low + (ring->first + bit) % block_size;
}

static __always_inline int set_reuse(void *socket, int on)
{
	return bpf_setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
}

// Returns the port, or zero with the socket as it was.
static __always_inline __u16 steer(struct bpf_sock_addr *context, __u16 family, struct record *attempt)
{
	int reused = 0;

	if (bpf_getsockopt(context, SOL_SOCKET, SO_REUSEADDR, &reused, sizeof(reused)))
		return 0;
	for (int tries = 0; tries < BIND_TRIES; tries++) {
		__u16 port = choose(attempt->ring, attempt);
		if (!port || set_reuse(context, 1))
			break;
		struct any_address local = {.family = family, .port = bpf_htons(port)};
		if (!bpf_bind(context, (struct sockaddr *)&local, sizeof(local)))
			return port;
		set_reuse(context, reused);
	}
	attempt->reserved = 0;
	return 0;
}

static __always_inline int begin(struct bpf_sock_addr *context, __u16 family, struct endpoint *to)
{
	struct bpf_sock *socket = context->sk;
	struct sock *sk = (struct sock *)bpf_skc_to_tcp_sock(socket);
	if (!sk || !is_probe_socket(sk) || bpf_get_current_cgroup_id() != prober_cgroup)
		return ALLOW;
	// The kubelet binds nothing.
	if (sk->__sk_common.skc_num || sk->__sk_common.skc_rcv_saddr)
		return ALLOW;

	to->port = bpf_ntohs(context->user_port);
	__u32 *index = bpf_map_lookup_elem(&destinations, to);
	if (!index)
		return ALLOW;
	__u32 which = *index;
	struct ring *ring = bpf_map_lookup_elem(&rings, &which);
	struct record *attempt = bpf_sk_storage_get(&attempts, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
	if (!ring || !attempt)
		return ALLOW;

	*attempt = (struct record){.began = bpf_ktime_get_ns(), .ring = which, .generation = ring->generation};
	__sync_fetch_and_add(&ring->connects, 1);
	if (block_size)
		attempt->port = steer(context, family, attempt);
	if (attempt->port)
		__sync_fetch_and_add(&ring->steered, 1);
	if (attempt->port && !attempt->reserved && !ring->waiting_since)
		ring->waiting_since = attempt->began;
	return ALLOW;
}

SEC("cgroup/connect4")
int connect4(struct bpf_sock_addr *context)
{
	struct endpoint to;

	map_ipv4(to.address, context->user_ip4);
	return begin(context, AF_INET, &to);
}

SEC("cgroup/connect6")
int connect6(struct bpf_sock_addr *context)
{
	struct endpoint to = {{context->user_ip6[0], context->user_ip6[1], context->user_ip6[2], context->user_ip6[3]}};

	return begin(context, AF_INET6, &to);
}

// Returns null if the attempt's destination has gone.
static __always_inline struct ring *ring_of(struct record *attempt)
{
	__u32 index = attempt->ring;
	struct ring *ring = bpf_map_lookup_elem(&rings, &index);

	return ring && ring->generation == attempt->generation ? ring : 0;
}

// The ring is told at once, since Go's dialer tries again within microseconds.
static __always_inline void end_waiting(struct record *attempt)
{
	struct ring *ring = ring_of(attempt);

	if (!ring || !attempt->port || attempt->reserved || attempt->overdue)
		return;
	ring->waiting_since = 0;
	if (!attempt->connected)
		ring->doubted = 1;
}

static __always_inline void report(struct record *attempt)
{
	struct ring *ring = ring_of(attempt);

	if (ring && !attempt->connected) {
		__sync_fetch_and_add(&ring->failed, 1);
		end_waiting(attempt);
		if (!attempt->port && attempt->no_port)
			ring->no_port_until = attempt->began + NO_PORT_NS;
	}
	bpf_ringbuf_output(&records, attempt, sizeof(*attempt), 0);
	attempt->began = 0;
}

static __always_inline void read_source(__u32 address[4], struct sock_common *sk)
{
	if (sk->skc_family == AF_INET)
		map_ipv4(address, sk->skc_rcv_saddr);
	else if (bpf_core_field_exists(sk->skc_v6_rcv_saddr))
		bpf_core_read(address, 16, &sk->skc_v6_rcv_saddr);
}

// What comes after the prober's close cannot have changed its verdict.
static __always_inline void note_close(struct record *attempt, struct tcp_sock *tcp)
{
	attempt->closed = bpf_ktime_get_ns();
	attempt->retransmissions = tcp->total_retrans;
	attempt->requested = tcp->data_segs_out > 0;
	attempt->replied = tcp->data_segs_in > 0;
	attempt->answered = tcp->segs_in > 0;
}

SEC("sockops")
int watch(struct bpf_sock_ops *context)
{
	__u32 op = context->op;
	if (op != BPF_SOCK_OPS_TCP_CONNECT_CB && op != BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB && op != BPF_SOCK_OPS_STATE_CB &&
	    op != BPF_SOCK_OPS_RTO_CB)
		return ALLOW;
	struct bpf_sock *socket = context->sk;
	if (!socket)
		return ALLOW;
	struct record *attempt = bpf_sk_storage_get(&attempts, socket, 0, 0);
	if (!attempt || !attempt->began)
		return ALLOW;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);
	if (!tcp)
		return ALLOW;

	if (op == BPF_SOCK_OPS_TCP_CONNECT_CB) {
		attempt->sent = 1;
		read_source(attempt->source, &((struct sock *)tcp)->__sk_common);
		bpf_sock_ops_cb_flags_set(context, context->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG | BPF_SOCK_OPS_RTO_CB_FLAG);
	} else if (op == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB) {
		attempt->connected = bpf_ktime_get_ns();
		// Timestamps are the only option in every header but MD5's, which the kubelet never sets.
		attempt->timestamps = tcp->tcp_header_len > 20;
		end_waiting(attempt);
	} else if (op == BPF_SOCK_OPS_RTO_CB) {
		if (attempt->connected || attempt->overdue)
			return ALLOW;
		end_waiting(attempt);
		attempt->overdue = 1;
		bpf_ringbuf_output(&records, attempt, sizeof(*attempt), 0);
	} else {
		__u32 from = context->args[0], to = context->args[1];
		if (!attempt->closed && (to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK || to == TCP_CLOSE))
			note_close(attempt, tcp);
		if (to == TCP_CLOSE) {
			attempt->last_state = from;
			attempt->error = ((struct sock *)tcp)->sk_err;
			report(attempt);
		}
	}
	return ALLOW;
}

// sockops starts only once there is a route and a port.
SEC("cgroup/sock_release")
int release(struct bpf_sock *socket)
{
	struct record *attempt = bpf_sk_storage_get(&attempts, socket, 0, 0);
	if (!attempt || !attempt->began || attempt->sent)
		return ALLOW;
	// connect(2) sets this after it has found a route, just before it looks for a port.
	attempt->no_port = BPF_CORE_READ((struct tcp_sock *)socket, rx_opt.mss_clamp) != 0;
	attempt->closed = bpf_ktime_get_ns();
	report(attempt);
	return ALLOW;
}

// The kubelet is a process of root's called kubelet, or part of k3s-server, k3s-agent or MicroK8s's kubelite.
// Anything in a pod may look the same, which the daemon tells by the cgroup.
SEC("tp_btf/inet_sock_set_state")
int find_kubelet(__u64 *arguments)
{
	struct sock *sk = (struct sock *)arguments[0];
	if ((int)arguments[2] != TCP_SYN_SENT || !is_probe_socket(sk))
		return 0;
	__u64 cgroup = bpf_get_current_cgroup_id();
	if (cgroup == prober_cgroup || (__u32)bpf_get_current_uid_gid())
		return 0;

	char name[8] = {};
	bpf_probe_read_kernel_str(name, sizeof(name), bpf_get_current_task_btf()->group_leader->comm);
	if (!__builtin_memcmp(name, "kubel", 5) || !__builtin_memcmp(name, "k3s", 3))
		bpf_map_update_elem(&sightings, &cgroup, &(__u8){}, BPF_ANY);
	return 0;
}

// The socket that the self-test offers.
__u64 trial_cookie;

// No socket of the daemon's is in the prober's cgroup, so an iterator tries the same calls.
SEC("iter/tcp")
int try_helpers(struct bpf_iter__tcp *context)
{
	struct sock_common *common = context->sk_common;
	if (!common || common->skc_cookie.counter != trial_cookie)
		return 0;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(common);
	int reused = 1;
	if (tcp && is_probe_socket((struct sock *)tcp) && !bpf_getsockopt(tcp, SOL_SOCKET, SO_REUSEADDR, &reused, sizeof(reused)) && !reused)
		set_reuse(tcp, 1);
	return 0;
}
