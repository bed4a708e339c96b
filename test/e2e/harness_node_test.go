//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A shortage makes the node run short until the test ends, or until end is called.
// Meanwhile only connections that are open already reach the node: onNode's is one, the daemon's API is not.
type shortage func(t *testing.T) (end func())

func holdPorts(t *testing.T) (end func()) {
	t.Helper()
	// Each connect searches the whole range, which takes an emulated node too long at the usual size.
	const file = "/proc/sys/net/ipv4/ip_local_port_range"
	usual := strings.TrimSpace(onNode(t, "cat "+file))
	t.Cleanup(func() { onNode(t, "echo "+usual+" >"+file) })
	onNode(t, "echo 32768 36863 >"+file)
	release := startHog(t, "ports")
	return func() {
		// The ssh server listens there, so only the lack of a port can fail this.
		if out := onNode(t, "(: </dev/tcp/127.0.0.1/22) 2>&1 || true"); !strings.Contains(out, "Cannot assign requested address") {
			t.Errorf("a connect on the node did not lack a port: %q", out)
		}
		release()
	}
}

func floodTable(t *testing.T) (end func()) {
	t.Helper()
	// The buckets shrink too, since a full table looks for an entry to evict in only a few of them.
	const resize = "cd /proc/sys/net/netfilter; echo %s >nf_conntrack_buckets; echo %s >nf_conntrack_max"
	size := strings.Fields(onNode(t, "cat /proc/sys/net/netfilter/nf_conntrack_{buckets,max}"))
	restore := sync.OnceFunc(func() { onNode(t, fmt.Sprintf(resize, size[0], size[1])) })
	t.Cleanup(restore)
	// The limit starts above the count, so that it is the flood that fills the table.
	onNode(t, fmt.Sprintf(resize, "1024", "$(($(<nf_conntrack_count) + 1024))"))
	release := startHog(t, "table")
	before := droppedPackets(t)
	return func() {
		dropped := droppedPackets(t) - before
		if t.Logf("the full table dropped %d packets", dropped); dropped == 0 {
			t.Error("the table was never full")
		}
		restore()
		release()
	}
}

func droppedPackets(t *testing.T) (total int) {
	t.Helper()
	for _, cpu := range regexp.MustCompile(`\sdrop=(\d+)`).FindAllStringSubmatch(onNode(t, "conntrack -S"), -1) {
		total += number(t, cpu[1])
	}
	return total
}

func startHog(t *testing.T, what string) (release func()) {
	t.Helper()
	cmd := exec.Command("./cluster.sh", "node", "hog", what)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	said, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	release = sync.OnceFunc(func() {
		input.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("hog %s: %v", what, err)
		}
	})
	t.Cleanup(release)
	line, err := bufio.NewReader(said).ReadString('\n')
	must(t, err)
	t.Log(strings.TrimSpace(line))
	return release
}

func number(t testing.TB, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	must(t, err)
	return n
}

// A tally is what the kubelet itself has counted for some pods.
type tally struct{ passed, failed, restarts int }

func (a tally) since(b tally) tally {
	return tally{a.passed - b.passed, a.failed - b.failed, a.restarts - b.restarts}
}

func (a tally) String() string {
	return fmt.Sprintf("%d restarts, %d liveness probes passed and %d failed", a.restarts, a.passed, a.failed)
}

// tallyOf may need a new connection to the kubelet, so it is not for use during a shortage.
func tallyOf(t testing.TB, pods ...*pod) (sum tally) {
	t.Helper()
	all := tallies(t)
	for _, p := range pods {
		sum.passed += all[p.Name].passed
		sum.failed += all[p.Name].failed
	}
	sum.restarts = restartsOf(t, pods...)
	return sum
}

// tallies gives the runs of each pod's liveness probes, by its name.
func tallies(t testing.TB) map[string]tally {
	t.Helper()
	text, err := kube.Get().AbsPath("/api/v1/nodes/e2e/proxy/metrics/probes").SetHeader("Accept", "text/plain").DoRaw(t.Context())
	must(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(string(text)))
	must(t, err)
	all := map[string]tally{}
	for _, series := range families["prober_probe_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		sum := all[labels["pod"]]
		switch runs := int(series.GetCounter().GetValue()); {
		case labels["probe_type"] != "Liveness":
		case labels["result"] == "successful":
			sum.passed += runs
		default:
			sum.failed += runs
		}
		all[labels["pod"]] = sum
	}
	return all
}
