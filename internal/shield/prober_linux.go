package shield

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/nolinger/nolinger/internal/kernel/cgroup"
	"github.com/nolinger/nolinger/internal/kernel/sockdiag"
)

// kubeletPort is the same under kubeadm, k3s and RKE2, whatever the process is called.
const kubeletPort = 10250

var (
	errNoKubelet = fmt.Errorf("the kubelet was not found: nothing outside a pod listens on port %d or probes as a kubelet", kubeletPort)
	errHidden    = errors.New("the kubelet's cgroup is not in any cgroup v2 tree that is mounted here")
	errInRoot    = errors.New("the kubelet runs in the root cgroup, where nolinger attaches nothing")
)

// A prober is the cgroup whose connects are shielded, and the programs' links to it.
type prober struct {
	programs *programs
	// named is the directory of --shield-cgroup. If it is empty, the prober is the kubelet.
	named  string
	finder link.Link

	id    uint64 // zero until it is found
	group cgroup.Cgroup
	links []link.Link
	err   error // why there are no links
	// passedOver has the cgroups that looked like the kubelet's and are not, each of which cost a walk of the tree.
	passedOver map[uint64]error
}

// checkNamed refuses a directory that can never be attached to. One that is missing may yet be made.
func checkNamed(directory string) error {
	file, id, err := cgroup.Open(directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if id == cgroup.RootID {
		return fmt.Errorf("%s is the root cgroup, where nolinger attaches nothing", directory)
	}
	return nil
}

func newProber(programs *programs, named string) (*prober, error) {
	p := &prober{programs: programs, named: named, passedOver: map[uint64]error{}}
	if named == "" {
		var err error
		if p.finder, err = link.AttachTracing(link.TracingOptions{Program: programs.FindKubelet}); err != nil {
			return nil, fmt.Errorf("attach the program that finds the kubelet: %w", err)
		}
	}
	return p, nil
}

// follow attaches anew if the cgroup has gone, as it does when systemd restarts the kubelet.
func (p *prober) follow() {
	if file, id, err := cgroup.Open(p.group.Directory); err == nil {
		file.Close()
		if id == p.id {
			return
		}
	} else if p.id != 0 && !errors.Is(err, fs.ErrNotExist) {
		return // a want of descriptors says nothing of the cgroup
	}
	p.detach()
	if p.named != "" {
		p.attach(cgroup.Cgroup{Path: p.named, Directory: p.named})
		return
	}
	var listeners []uint64
	p.err = sockdiag.List(sockdiag.Listening, func(s sockdiag.Socket) {
		if s.Local.Port() == kubeletPort {
			listeners = append(listeners, s.Cgroup)
		}
	})
	if p.err == nil {
		p.err = errNoKubelet
	}
	for _, id := range listeners {
		group, err := p.outsidePods(id)
		if err == nil {
			p.attach(group)
			return
		}
		p.err = err
	}
}

// followSightings moves to where the kubelet was seen to probe. A kubelet that
// moves itself, as k3s does without systemd, leaves its listener in the old cgroup.
func (p *prober) followSightings() {
	var id uint64
	for range p.programs.Sightings.MaxEntries() {
		if p.finder == nil || p.programs.Sightings.NextKey(nil, &id) != nil || p.programs.Sightings.Delete(id) != nil {
			return
		}
		if id == p.id {
			continue
		}
		if group, err := p.outsidePods(id); err == nil {
			p.detach()
			p.attach(group)
		}
	}
}

func (p *prober) outsidePods(id uint64) (cgroup.Cgroup, error) {
	const remembered = 1024
	if err := p.passedOver[id]; err != nil {
		return cgroup.Cgroup{}, err
	}
	tree := cgroup.Tree()
	group, found := tree[id]
	err := errHidden
	if found {
		if err = errNoKubelet; cgroup.Pod(group.Path) == "" && !strings.Contains(group.Path, "kubepods") {
			return group, nil
		}
	}
	if len(p.passedOver) == remembered {
		clear(p.passedOver)
	}
	if len(tree) > 0 { // or the walk itself failed
		p.passedOver[id] = err
	}
	return group, err
}

func (p *prober) attach(group cgroup.Cgroup) {
	directory, id, err := cgroup.Open(group.Directory)
	if p.err = err; err != nil {
		return
	}
	defer directory.Close()
	p.id, p.group = id, group
	if p.err = p.programs.ProberCgroup.Set(id); p.err != nil {
		return
	}
	if id == cgroup.RootID || group.Top {
		p.err = errInRoot
		return
	}
	// Watching comes first, so that no port is lent whose return would be missed.
	for _, hook := range []struct {
		program *ebpf.Program
		kind    ebpf.AttachType
	}{
		{p.programs.Watch, ebpf.AttachCGroupSockOps},
		{p.programs.Release, ebpf.AttachCgroupInetSockRelease},
		{p.programs.Connect4, ebpf.AttachCGroupInet4Connect},
		{p.programs.Connect6, ebpf.AttachCGroupInet6Connect},
	} {
		// AttachCgroup would fall back to an attachment that outlives the process.
		attached, err := link.AttachRawLink(link.RawLinkOptions{Target: int(directory.Fd()), Program: hook.program, Attach: hook.kind})
		if err != nil {
			p.detach()
			p.err = fmt.Errorf("attach to the cgroup %s: %w", group.Path, err)
			return
		}
		p.links = append(p.links, attached)
	}
}

func (p *prober) detach() {
	for _, attached := range slices.Backward(p.links) {
		_ = attached.Close() // the link is gone whatever close says
	}
	p.id, p.group, p.links = 0, cgroup.Cgroup{}, nil
}

func (p *prober) close() error {
	p.detach()
	if p.finder == nil {
		return nil
	}
	return p.finder.Close()
}
