package conntrack

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/nolinger/nolinger/bpf"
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
				mounts, _ := os.ReadFile("/proc/self/mountinfo") // without it no path is found
				tree = walkCgroups(string(mounts))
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

// walkCgroups reads the whole cgroup v2 tree wherever it is mounted. Failing
// that it reads the parts that are, such as a container's own.
func walkCgroups(mountinfo string) cgroupPaths {
	const rootID = 1
	tree := cgroupPaths{}
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) < 5 || !strings.Contains(line, " - cgroup2 ") {
			continue
		}
		root, mount := fields[3], strings.ReplaceAll(fields[4], `\040`, " ")
		if info, err := os.Stat(mount); err == nil && inode(info) == rootID {
			tree.walk(mount, "/")
			break
		}
		tree.walk(mount, root)
	}
	return tree
}

func (known cgroupPaths) walk(mount, root string) {
	// A cgroup that goes meanwhile, or may not be read, costs only its own path.
	_ = filepath.WalkDir(mount, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				known[inode(info)] = path.Join(root, strings.TrimPrefix(name, mount))
			}
		}
		return nil
	})
}

func inode(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}

// podInPath matches the cgroupfs driver's "/podUID" and the systemd driver's
// "-podUID.slice", which has underscores for dashes. A static pod's UID is a
// bare hash.
var podInPath = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:\.slice|/|$)`)

// podOf returns the innermost pod, as a node may itself be a pod.
func podOf(cgroup string) string {
	matches := podInPath.FindAllStringSubmatch(cgroup, -1)
	if matches == nil {
		return ""
	}
	return strings.ReplaceAll(matches[len(matches)-1][1], "_", "-")
}
