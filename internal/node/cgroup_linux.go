package node

import (
	"path"

	"github.com/nolinger/nolinger/bpf"
	"github.com/nolinger/nolinger/internal/kernel/cgroup"
)

// cgroupPaths maps cgroup ids to paths. An id is never used twice, so what was
// found stays true after the cgroup has gone.
type cgroupPaths map[uint64]string

// resolve returns the paths of the consumers' cgroups. It walks the tree only
// if one of them is new.
func (known cgroupPaths) resolve(consumers []*consumer) cgroupPaths {
	resolved := make(cgroupPaths, len(consumers))
	var tree map[uint64]cgroup.Cgroup
	for _, c := range consumers {
		found, ok := known[c.key.Cgroup]
		if !ok {
			if tree == nil {
				tree = cgroup.Tree()
			}
			found = place(tree, c.key)
		}
		resolved[c.key.Cgroup] = found
	}
	return resolved
}

func place(tree map[uint64]cgroup.Cgroup, key bpf.Consumer) string {
	if found, ok := tree[key.Cgroup]; ok {
		return found.Path
	}
	if parent, ok := tree[key.ParentCgroup]; ok {
		return path.Join(parent.Path, key.CgroupName)
	}
	return ""
}
