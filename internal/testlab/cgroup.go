package testlab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Cgroup is a cgroup v2 directory that belongs to a test.
type Cgroup struct {
	Path string
	dir  *os.File
}

// CgroupRoot is where cgroup v2 is mounted. A test attaches nothing there.
func CgroupRoot(t testing.TB) string {
	t.Helper()
	for _, path := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return path
		}
	}
	Skip(t, "needs cgroup v2")
	return ""
}

// NewCgroup makes an empty cgroup. Make it before the processes that go in it,
// so that they end first.
func NewCgroup(t testing.TB) *Cgroup {
	t.Helper()
	NeedRoot(t)
	return (&Cgroup{Path: CgroupRoot(t)}).Child(t)
}

// Child makes a cgroup below c.
func (c *Cgroup) Child(t testing.TB) *Cgroup {
	t.Helper()
	return c.Named(t, fmt.Sprintf("nolinger-%d-%d", os.Getpid(), serial.Add(1)))
}

// Named is [Cgroup.Child] where the name matters.
func (c *Cgroup) Named(t testing.TB, name string) *Cgroup {
	t.Helper()
	path := filepath.Join(c.Path, name)
	if err := os.Mkdir(path, 0o755); err != nil {
		Skip(t, fmt.Sprintf("cannot make a cgroup: %v", err))
	}
	t.Cleanup(func() {
		if err := os.Remove(path); err != nil {
			t.Errorf("remove the cgroup: %v", err)
		}
	})
	dir, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return &Cgroup{Path: path, dir: dir}
}

// Place makes cmd start in the cgroup, and returns it for [Start] or [Namespace.Start].
func (c *Cgroup) Place(cmd *exec.Cmd) *exec.Cmd {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(c.dir.Fd())
	return cmd
}

var ownCgroup = regexp.MustCompile(`(?m)^0::(.*)$`)

// Join moves the process of a test that has called [Isolate] into the cgroup,
// until the test ends. Its children start there too, unless placed elsewhere.
func (c *Cgroup) Join(t testing.TB) {
	t.Helper()
	Current(t)
	listed, err := os.ReadFile("/proc/self/cgroup")
	home := ownCgroup.FindSubmatch(listed)
	if home == nil {
		t.Fatalf("no cgroup v2 in %q: %v", listed, err)
	}
	move := func(dir string) {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	move(c.Path)
	t.Cleanup(func() { move(filepath.Join(CgroupRoot(t), string(home[1]))) })
}
