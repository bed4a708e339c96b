package main

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nolinger/nolinger/internal/ports"
	"github.com/nolinger/nolinger/internal/shield"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/socket"
)

// portRange is the value of --shield-ports.
type portRange socket.PortRange

func (*portRange) Type() string { return "LOW-HIGH" }

func (r *portRange) String() string {
	if *r == (portRange{}) {
		return ""
	}
	return socket.PortRange(*r).String()
}

func (r *portRange) Set(text string) error { return (*socket.PortRange)(r).UnmarshalText([]byte(text)) }

type shieldFlags struct{ shield.Options }

func (f *shieldFlags) add(command *cobra.Command) {
	addChoice(command, &f.Mode, "shield", "watch the kubelet's probes, and keep them working when ports or conntrack entries run out",
		shield.Off, shield.Observe, shield.On, shield.Auto)
	command.Flags().StringVar(&f.Cgroup, "shield-cgroup", "", "cgroup v2 directory of the prober to shield (default the kubelet's)")
	command.Flags().Var((*portRange)(&f.Ports), "shield-ports", "block that the shield lends from (default 63000-63255, or another outside the ephemeral range)")
}

// check also chooses the block, apart from that of the daemon's own probes.
func (f *shieldFlags) check(own socket.Options) error {
	const fewestPorts = 16
	if f.Mode == shield.Off {
		return nil
	}
	ephemeral := ports.Ephemeral()
	prober := cmp.Or(ports.Range(own.SourcePorts), ports.ProberBlock(ephemeral))
	f.Ports = cmp.Or(f.Ports, ports.ShieldBlock(ephemeral, prober))
	if size := f.Ports.Size(); size < fewestPorts || size > shield.MaxPorts {
		return usagef("--shield-ports must have %d to %d ports, not %d", fewestPorts, shield.MaxPorts, size)
	}
	if f.Mode != shield.Observe && f.Ports.Overlaps(prober) {
		return usagef("--shield-ports %v overlaps --source-ports %v", f.Ports, prober)
	}
	return nil
}

func (f *shieldFlags) open(logger *slog.Logger) (*shield.Shield, error) {
	f.Logger = logger
	return shield.Open(f.Options)
}

// shieldPods returns what keeps the shield's destinations in step with the node's pods.
func shieldPods(watcher *pods.Watcher, s *shield.Shield) func(context.Context) {
	changed := make(chan struct{}, 1)
	watcher.OnChange(func(_, _ *corev1.Pod) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	apply := func() {
		var all []shield.Destination
		for _, pod := range watcher.Addressed() {
			all = append(all, shield.DestinationsOf(pods.AddressedSpecs(pod), pod.Namespace+"/"+pod.Name, string(pod.UID))...)
		}
		s.Apply("pods", all)
	}
	// During a shortage the API server may be out of reach, and the last daemon's entries tell what is probed.
	s.Apply("inherited", s.Inherited())
	return func(ctx context.Context) {
		if !cache.WaitForCacheSync(ctx.Done(), watcher.Synced) {
			return
		}
		apply()
		s.Apply("inherited", nil)
		for {
			select {
			case <-changed:
				apply()
			case <-ctx.Done():
				return
			}
		}
	}
}
