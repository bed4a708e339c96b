//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodThatFloodsTheTableIsNamed(t *testing.T) {
	flooder, bystander := newPod("flooder", "tcp:8000=healthy"), newPod("bystander")
	bystander.Spec.SecurityContext = &corev1.PodSecurityContext{
		Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_local_port_range", Value: "40000 40199"}},
	}
	start(t, flooder, bystander)
	source, sink := flooder.Status.PodIP, bystander.Status.PodIP
	if held := bystander.control(t, "/exhaust?to="+net.JoinHostPort(source, "8000")); held != 200 {
		t.Fatalf("the bystander holds %d ports, want 200", held)
	}
	// At the usual 30 s, entries would expire between the two counts.
	const timeout = "/proc/sys/net/netfilter/nf_conntrack_udp_timeout"
	usual := strings.TrimSpace(onNode(t, "cat "+timeout))
	flows := "conntrack %s -p udp --orig-src " + source + " 2>/dev/null | wc -l"
	t.Cleanup(func() { onNode(t, "echo "+usual+" >"+timeout+"; "+fmt.Sprintf(flows, "-D")) })
	onNode(t, "echo 600 >"+timeout)
	destination := net.JoinHostPort(sink, "53")
	sent := flooder.control(t, "/flood?to="+destination)
	witness := number(t, strings.TrimSpace(onNode(t, fmt.Sprintf(flows, "-L"))))
	if witness < sent/2 {
		t.Fatalf("conntrack lists %d entries for %d flows", witness, sent)
	}

	type holder struct {
		Source, Pod, Protocol, Destination string
		Entries                            int
	}
	eventually(t, func() error {
		node, err := getJSON[struct{ Conntrack struct{ Holders []holder } }](daemonAPI + "/node")
		if err != nil {
			return err
		} else if len(node.Conntrack.Holders) == 0 {
			return errors.New("no holder is listed")
		}
		first := node.Conntrack.Holders[0]
		want := holder{source, flooder.fullName(), "udp", destination, first.Entries}
		if first != want || 50*max(first.Entries-witness, witness-first.Entries) > witness {
			return fmt.Errorf("want %s first, with %d entries to %s: %+v", want.Pod, witness, destination, node.Conntrack.Holders)
		}
		t.Logf("%+v; conntrack -L lists %d", first, witness)
		return nil
	})
}
