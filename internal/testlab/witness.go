package testlab

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Sockets returns the lines of `ss -Htan FILTER`, one a TCP socket.
func (n *Namespace) Sockets(t testing.TB, filter ...string) []string {
	t.Helper()
	return lines(n.Run(t, "ss", append([]string{"-Htan"}, filter...)...))
}

// TimeWait counts TIME_WAIT sockets with ss. A filter such as "dst", "198.19.0.1" narrows the count.
func (n *Namespace) TimeWait(t testing.TB, filter ...string) int {
	t.Helper()
	return len(n.Sockets(t, append([]string{"state", "time-wait"}, filter...)...))
}

// Conntrack returns the lines of `conntrack -L FILTER`, one an entry. With no
// filter they are of both families; one such as "-p", "tcp", "--dport", "80" narrows them.
func (n *Namespace) Conntrack(t testing.TB, filter ...string) []string {
	t.Helper()
	return lines(n.Run(t, "conntrack", append([]string{"-L"}, filter...)...))
}

// Counter is an nftables named counter.
type Counter struct {
	namespace *Namespace
	table     string
}

// Count starts counting the packets that pass a hook ("input" or "output") and
// match an nftables expression, such as "tcp dport 80 tcp flags == syn". It sees
// them before conntrack, NAT and filters do.
func (n *Namespace) Count(t testing.TB, hook, match string) *Counter {
	t.Helper()
	c := &Counter{namespace: n, table: fmt.Sprintf("lab_count_%d", serial.Add(1))}
	n.Nft(t, fmt.Sprintf(`table inet %s {
		counter seen {}
		chain count { type filter hook %s priority -400; %s counter name "seen"; }
	}`, c.table, hook, match))
	return c
}

// Packets is the count so far.
func (c *Counter) Packets(t testing.TB) int {
	t.Helper()
	return c.namespace.NamedCounter(t, "inet", c.table, "seen")
}

var packetsField = regexp.MustCompile(`packets (\d+)`)

// NamedCounter reads the packets of a counter that the test's own rules declare.
func (n *Namespace) NamedCounter(t testing.TB, family, table, name string) int {
	t.Helper()
	out := n.Run(t, "nft", "list", "counter", family, table, name)
	match := packetsField.FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("no packet count in %q", out)
	}
	packets, err := strconv.Atoi(match[1])
	if err != nil {
		t.Fatal(err)
	}
	return packets
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
