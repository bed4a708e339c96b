package testlab_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestCgroupHoldsItsProcessAndGoes(t *testing.T) {
	var path string
	t.Run("use", func(t *testing.T) {
		parent := testlab.NewCgroup(t)
		path = parent.Path
		child := parent.Child(t)
		cat := testlab.Start(t, child.Place(exec.Command("cat", "/proc/self/cgroup")))
		cat.Wait(t)
		if want := strings.TrimPrefix(child.Path, testlab.CgroupRoot(t)); !strings.Contains(cat.Stdout(), want+"\n") {
			t.Errorf("want %s in:\n%s", want, cat.Stdout())
		}
	})
	if _, err := os.Stat(path); err == nil {
		t.Errorf("%s is left", path)
	}
}
