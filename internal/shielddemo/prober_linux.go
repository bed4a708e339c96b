package shielddemo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kubelet"
	"github.com/nolinger/nolinger/internal/lab"
	"github.com/nolinger/nolinger/probe"
)

const (
	role lab.Role = "shield-demo"
	// firstHeldPort is below the usual range, so that no earlier connection has one of the held ports.
	firstHeldPort = 20000
	// deadPort has no listener.
	deadPort = 80
)

// ServeLab returns at once, unless [Run] started this process as its prober.
// Then it plays that part, and exits.
func ServeLab() {
	if len(os.Args) != 3 || os.Args[1] != lab.Command || lab.Role(os.Args[2]) != role {
		return
	}
	if err := serveProber(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveProber() error {
	ctx, o, err := lab.Receive[order](context.Background(), os.Stdin)
	if err != nil {
		return err
	}
	l, err := lab.Open(ctx, lab.Namespaces, HealthyPods+1)
	if err != nil {
		return err
	}
	defer l.Close()
	pods := l.Targets
	pods[HealthyPods] = netip.AddrPortFrom(pods[HealthyPods].Addr(), deadPort)
	if o.Cgroup != "" {
		stop, err := startDaemon(ctx, o.Cgroup, pods)
		if err != nil {
			return err
		}
		defer stop()
		// Only now, so that the target and the daemon stay outside.
		if err := os.WriteFile(filepath.Join(o.Cgroup, "cgroup.procs"), []byte("0"), 0o600); err != nil {
			return err
		}
	}
	if err := holdEveryPort(); err != nil {
		return fmt.Errorf("hold the lab's ports: %w", err)
	}
	return json.NewEncoder(os.Stdout).Encode(probeAll(ctx, pods, o.Period))
}

// holdEveryPort shrinks the lab's ephemeral range, and binds all of it until the process ends.
func holdEveryPort() error {
	last := firstHeldPort + HeldPorts - 1
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", fmt.Append(nil, firstHeldPort, last), 0o600); err != nil {
		return err
	}
	for port := firstHeldPort; port <= last; port++ {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		if err := unix.Bind(fd, &unix.SockaddrInet4{Port: port}); err != nil {
			return os.NewSyscallError("bind", err)
		}
	}
	return nil
}

// probeAll gives each pod a worker, as the kubelet does. The last pod is the dead one.
func probeAll(ctx context.Context, pods []netip.AddrPort, period time.Duration) (result Result) {
	prober, verdicts := kubelet.New(), make([][]kubelet.Verdict, len(pods))
	var workers sync.WaitGroup
	for i, pod := range pods {
		workers.Go(func() {
			spec := probe.Spec{Protocol: probe.HTTP, Host: pod.Addr().String(), Port: pod.Port()}.WithDefaults()
			for range Rounds {
				verdicts[i] = append(verdicts[i], prober.Probe(ctx, &spec))
				select {
				case <-time.After(period):
				case <-ctx.Done():
					return
				}
			}
		})
	}
	workers.Wait()
	for _, pod := range verdicts[:HealthyPods] {
		result.Healthy.add(pod)
	}
	result.Dead.add(verdicts[HealthyPods])
	return result
}

// add counts the verdicts of one pod, oldest first.
func (t *Tally) add(verdicts []kubelet.Verdict) {
	streak, longest := 0, 0
	for _, verdict := range verdicts {
		t.Probes++
		if verdict.Outcome == probe.Success {
			streak = 0
			continue
		}
		streak++
		longest = max(longest, streak)
		t.Failures, t.Failure = t.Failures+1, verdict.Output
	}
	if longest >= Threshold {
		t.Restarted++
	}
}
