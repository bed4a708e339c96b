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
	var tree cgroupPaths
	for _, c := range consumers {
		found, ok := known[c.key.Cgroup]
		if !ok {
			if tree == nil {
				tree = cgroupPaths{}
				for id, group := range cgroup.Tree() {
					tree[id] = group.Path
				}
			}
			found = tree.place(c.key)
		}
		resolved[c.key.Cgroup] = found
	}
	return resolved
}

func (known cgroupPaths) place(key bpf.Consumer) string {
	if found, ok := known[key.Cgroup]; ok {
		return found
	}
	if parent, ok := known[key.ParentCgroup]; ok {
		return path.Join(parent, key.CgroupName)
	}
	return ""
}
