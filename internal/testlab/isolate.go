package testlab

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// isolatedVariable holds the name of the test that this process was started for.
const isolatedVariable = "TESTLAB_ISOLATED"

func isolated() bool { return os.Getenv(isolatedVariable) != "" }

// Isolate runs the calling test again in a child process, in a fresh network
// namespace with loopback up, and takes over its output and result. It reports
// true only in the child:
//
//	if !testlab.Isolate(t) {
//		return
//	}
func Isolate(t *testing.T) bool {
	t.Helper()
	NeedRoot(t)
	// The child of a subtest passes through the Isolate calls of its parents too.
	if strings.HasPrefix(os.Getenv(isolatedVariable)+"/", t.Name()+"/") {
		Current(t).Run(t, "ip", "link", "set", "lo", "up")
		return true
	}
	NeedProgram(t, "ip")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, childArguments(t)...)
	cmd.Env = append(os.Environ(), isolatedVariable+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	child := Start(t, cmd)
	<-child.Done()

	output := child.Stdout() + child.Stderr()
	switch {
	case !cmd.ProcessState.Success():
		t.Fatalf("in its own namespace: %v\n%s", cmd.ProcessState, output)
	case strings.Contains(output, "--- SKIP: "+t.Name()+" ("):
		t.Skipf("in its own namespace:\n%s", output)
	case strings.Contains(output, "--- PASS: "+t.Name()+" ("):
		t.Logf("in its own namespace:\n%s", output)
	default:
		t.Fatalf("the child process did not run the test:\n%s", output)
	}
	return false
}

func childArguments(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	args := []string{"-test.v", "-test.run=" + strings.Join(levels, "/")}
	if deadline, ok := t.Deadline(); ok {
		// The child times out first, so that its stacks are the ones shown.
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	for _, name := range []string{"test.short", "test.gocoverdir"} {
		if f := flag.Lookup(name); f != nil && f.Value.String() != f.DefValue {
			args = append(args, "-"+name+"="+f.Value.String())
		}
	}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") { // The package's own.
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	return args
}
