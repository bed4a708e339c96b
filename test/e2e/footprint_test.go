//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const probesPerPod = 8

var hold = flag.Duration("hold", 70*time.Second, "how long BenchmarkFootprint probes before it counts")

// BenchmarkFootprint gives two pods the same four TCP and four HTTP probes, every second.
// The kubelet, with no shield, runs one pod's and nolinger the other's, at the same time.
func BenchmarkFootprint(b *testing.B) {
	setShield(b, "off")
	theirs, ours := footprintPods()
	start(b, theirs, ours)
	theirs.await(b, corev1.ConditionTrue, corev1.PodReady)
	ours.await(b, corev1.ConditionTrue, corev1.PodReady)

	before := map[*pod]int{theirs: theirs.control(b, "/accepted"), ours: ours.control(b, "/accepted")}
	time.Sleep(*hold)
	b.ReportMetric(0, "ns/op")
	for p, prober := range map[*pod]string{theirs: "kubelet", ours: "nolinger"} {
		rate := float64(p.control(b, "/accepted")-before[p]) / hold.Seconds()
		b.ReportMetric(rate, prober+"-probes/s")
		if rate < 0.95*probesPerPod || rate > 1.05*probesPerPod {
			b.Errorf("%s made %.1f connections a second, want %d", prober, rate, probesPerPod)
		}
	}

	for what, command := range map[string]string{
		"time-wait-on-node": "ss -Htan state time-wait",
		"time-wait-in-pod":  "ip -all netns exec ss -Htan state time-wait",
		"conntrack":         "conntrack -L -p tcp", // Unlike -C, this leaves out what has expired.
	} {
		listing := onNode(b, command)
		kubelet, nolinger := countProbed(listing, theirs), countProbed(listing, ours)
		b.ReportMetric(float64(kubelet), "kubelet-"+what)
		b.ReportMetric(float64(nolinger), "nolinger-"+what)
		if nolinger > 4*probesPerPod {
			b.Errorf("%s: nolinger holds %d for %d probes, and the kubelet %d", what, nolinger, probesPerPod, kubelet)
		}
	}
}

func footprintPods() (theirs, ours *pod) {
	var ports, declared []string
	var containers []corev1.Container
	for port := 8000; port < 8000+probesPerPod; port += 2 {
		ports = append(ports, fmt.Sprintf("tcp:%d=healthy", port), fmt.Sprintf("http:%d=healthy", port+1))
		declared = append(declared, fmt.Sprintf("{tcpSocket: {port: %d}, period: 1s}, {httpGet: {port: %d}, period: 1s}", port, port+1))
		c := idleContainer(fmt.Sprint("probes-", port))
		c.ReadinessProbe, c.LivenessProbe = kubeletProbe("tcp", port, 1, 1, 3), kubeletProbe("http", port+1, 1, 1, 1000)
		containers = append(containers, c)
	}
	theirs = newPod("by-kubelet", ports...)
	theirs.Spec.Containers = append(theirs.Spec.Containers, containers...)
	return theirs, newPod("by-nolinger", ports...).gated("[" + strings.Join(declared, ", ") + "]")
}

// countProbed counts the lines from ss or conntrack that are about a pod's probed ports.
func countProbed(listing string, p *pod) int {
	about := regexp.MustCompile(regexp.QuoteMeta(p.Status.PodIP) + `(:| sport=\d+ dport=)800\d\b`)
	return len(about.FindAllString(listing, -1))
}
