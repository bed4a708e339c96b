package testlab

import (
	"os"
	"strings"
	"testing"
)

// guestMarker is on the kernel command line of the guests that test/vm boots.
// Unlike a variable or a file, nothing on a running machine can set it by mistake.
const guestMarker = "nolinger.guest="

// Guest is a throwaway virtual machine of `make test-vm`, whose machine-wide
// settings a test may change.
type Guest struct{ kernel string }

// NeedGuest fails the test anywhere but in a guest. Its callers belong under the
// build tag vm, and must not call t.Parallel.
func NeedGuest(t testing.TB) Guest {
	t.Helper()
	commandLine, _ := os.ReadFile("/proc/cmdline") // Without one, this is no guest.
	for word := range strings.FieldsSeq(string(commandLine)) {
		if kernel, ok := strings.CutPrefix(word, guestMarker); ok {
			return Guest{kernel}
		}
	}
	t.Fatal("this test runs only in the guest of `make test-vm`")
	return Guest{}
}

// Kernel is the series that the guest was booted with, such as "6.1".
func (g Guest) Kernel() string { return g.kernel }

// Sysctl sets a machine-wide sysctl until the test ends. It does not work after
// [Isolate], as only the first network namespace may write one.
func (Guest) Sysctl(t testing.TB, name, value string) {
	t.Helper()
	NeedGuest(t) // Anyone can write Guest{}.
	path := "/proc/sys/" + strings.ReplaceAll(name, ".", "/")
	old, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(value), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.WriteFile(path, old, 0o600); err != nil {
			t.Errorf("restore %s: %v", name, err)
		}
	})
}
