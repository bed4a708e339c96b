//go:build ignore

// Three programs that only observe. Each loads without the others.

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "maps.h"

#include "consumers.h"

char licence[] SEC("license") = "Dual MIT/GPL";

static __always_inline void read_peer(__u32 address[4], struct sock_common *sk)
{
	if (sk->skc_family == AF_INET) {
		map_ipv4(address, sk->skc_daddr);
	} else if (bpf_core_field_exists(sk->skc_v6_daddr)) {
		address[0] = sk->skc_v6_daddr.in6_u.u6_addr32[0];
		address[1] = sk->skc_v6_daddr.in6_u.u6_addr32[1];
		address[2] = sk->skc_v6_daddr.in6_u.u6_addr32[2];
		address[3] = sk->skc_v6_daddr.in6_u.u6_addr32[3];
	}
}

static __always_inline void read_source(__u32 address[4], struct sock_common *sk)
{
	if (sk->skc_family == AF_INET)
		map_ipv4(address, BPF_CORE_READ(sk, skc_rcv_saddr));
	else if (bpf_core_field_exists(sk->skc_v6_rcv_saddr))
		bpf_core_read(address, 16, &sk->skc_v6_rcv_saddr);
}

// Both events counted here happen inside connect(2), so the current task is the
// consumer.
static __always_inline void count_connect(struct sock *full, enum event event)
{
	struct sock_common *sk = &full->__sk_common;
	struct totals *totals = cpu_totals();
	if (!totals)
		return;

	__u64 netns = sk->skc_net.net->net_cookie;
	__u64 now = bpf_ktime_get_ns();
	if (netns == home_netns)
		add(&totals->home, event);

	struct destination_key destination = {.netns = netns, .port = bpf_ntohs(sk->skc_dport)};
	read_peer(destination.address, sk);
	add_keyed(&destinations, &destination, &totals->destinations_admitted, event, now);

	__u32 consumer = add_consumer(sk->skc_net.net, &destination, &totals->consumers_admitted, event, now);
	if (event == ATTEMPT)
		set_owner(bpf_get_socket_cookie(full), consumer, now);
}

// connect(2) enters SYN_SENT first and looks for a port second.
SEC("tp_btf/inet_sock_set_state")
int count_connects(__u64 *arguments)
{
	struct sock *sk = (struct sock *)arguments[0];
	int from = arguments[1], to = arguments[2];

	if (to != TCP_SYN_SENT && !(from == TCP_SYN_SENT && to == TCP_CLOSE))
		return 0;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp)
		return 0;

	if (to == TCP_SYN_SENT) {
		count_connect(sk, ATTEMPT);
		return 0;
	}

	// The source port cannot tell a refusal from a failed allocation: skc_num
	// is zero after both, and inet_sport survives from a socket's earlier use.
	// segs_out can, since a disconnect clears it. A Fast Open socket closed
	// before its first write has sent nothing either, but its connect returned.
	if (tcp->segs_out || sk->sk_socket->state != SS_UNCONNECTED)
		return 0;

	// A socket that still has its port was bound to it and met a tuple in use.
	if (sk->__sk_common.skc_num)
		count_connect(sk, UNSENT);
	else
		count_connect(sk, NO_PORT);
	return 0;
}

struct socket_record {
	__u32 address[4];
	__u32 source[4];
	__u16 port;
	__u16 local_port;
	__u8 state;
	__u8 expiring;
	__u8 no_timestamps;
	__u8 bound;
	__u32 consumer;
	__s32 ticks_left;
};

// Keeps the type in the BTF, where bpf2go finds it.
const struct socket_record *socket_record_type __attribute__((unused));

// The test by which connect(2) passes over a port: only bind(2) leaves these at zero or above.
static __always_inline __u8 is_bound(struct sock_common *sk, __u8 state)
{
	struct inet_bind_bucket *bucket = 0;

	if (state == TCP_TIME_WAIT)
		bucket = BPF_CORE_READ((struct inet_timewait_sock *)sk, tw_tb);
	else if (state != TCP_NEW_SYN_RECV)
		bucket = BPF_CORE_READ((struct inet_connection_sock *)sk, icsk_bind_hash);
	return bucket && (BPF_CORE_READ(bucket, fastreuse) >= 0 || BPF_CORE_READ(bucket, fastreuseport) >= 0);
}

// Streams records and fills no map, so no number of destinations overflows it.
SEC("iter/tcp")
int list_sockets(struct bpf_iter__tcp *context)
{
	struct sock_common *sk = context->sk_common;
	if (!sk)
		return 0;

	struct socket_record record = {
		.port = bpf_ntohs(sk->skc_dport),
		.local_port = sk->skc_num,
		.state = sk->skc_state,
	};
	read_peer(record.address, sk);
	read_source(record.source, sk);
	record.bound = is_bound(sk, record.state);
	struct owner *owner = find_owner(BPF_CORE_READ(sk, skc_cookie.counter));
	if (owner)
		record.consumer = owner->consumer;
	if (record.state == TCP_TIME_WAIT) {
		struct inet_timewait_sock *waiting = (struct inet_timewait_sock *)sk;
		// An orphan in FIN_WAIT2 is kept as a time-wait socket too.
		record.state = BPF_CORE_READ(waiting, tw_substate);
		record.expiring = 1;
		record.ticks_left = BPF_CORE_READ(waiting, tw_timer.expires) - bpf_jiffies64();
		record.no_timestamps = !BPF_CORE_READ((struct tcp_timewait_sock *)sk, tw_ts_recent_stamp);
	} else if (owner) {
		owner->kept_from = coarse(bpf_ktime_get_ns());
	}
	bpf_seq_write(context->meta->seq, &record, sizeof(record));
	return 0;
}

// Runs just before conntrack confirms an entry, so a packet that the firewall
// dropped is not counted, and neither is a retransmission.
SEC("netfilter")
int count_entries(struct bpf_nf_ctx *context)
{
	unsigned long tagged = context->skb->_nfct;
	unsigned long info = tagged & NFCT_INFOMASK;
	if (info != IP_CT_NEW && info != IP_CT_RELATED)
		return NF_ACCEPT;

	struct nf_conn *entry = (struct nf_conn *)(tagged & ~NFCT_INFOMASK);
	if (!entry || BPF_CORE_READ(entry, status) & (IPS_CONFIRMED | IPS_TEMPLATE))
		return NF_ACCEPT;
	struct totals *totals = cpu_totals();
	if (!totals)
		return NF_ACCEPT;
	add(&totals->home, NEW_ENTRY);

	// A forwarded packet has no socket, and so no consumer.
	struct sk_buff *packet = context->skb;
	struct owner *owner = find_owner(BPF_CORE_READ(packet, sk, __sk_common.skc_cookie.counter));
	__u32 key = owner ? owner->consumer : 0;
	struct consumer *consumer = bpf_map_lookup_elem(&consumers, &key);
	if (consumer)
		add(&consumer->counts, NEW_ENTRY);

	// The original tuple has the address that was dialled, before any DNAT.
	struct nf_conntrack_tuple *tuple = &entry->tuplehash[0].tuple;
	if (BPF_CORE_READ(tuple, dst.protonum) != IPPROTO_TCP)
		return NF_ACCEPT;
	__be16 port = BPF_CORE_READ(tuple, dst.u.all);
	struct destination_key destination = {.netns = home_netns, .port = bpf_ntohs(port)};
	bpf_core_read(destination.address, sizeof(destination.address), &tuple->dst.u3);
	if (BPF_CORE_READ(tuple, src.l3num) == AF_INET)
		map_ipv4(destination.address, destination.address[0]);
	add_keyed(&destinations, &destination, &totals->destinations_admitted, NEW_ENTRY, bpf_ktime_get_ns());
	return NF_ACCEPT;
}
