package metrics

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/probe"
)

// The count is of the whole process, so it includes what the daemon does each second whatever its rate.
func TestPlainProbesAllocateNothing(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	testlab.NewPair(t).Target.Nginx(t, 80)
	const batch = 2000
	series, runs, batches := New("test", true), 0, make(chan struct{}, 1)
	d, err := daemon.New(daemon.Options{Accounting: conntrack.Off, Observe: func(run daemon.Run) {
		series.Observe(run)
		if runs++; runs%batch == 0 && len(batches) == 0 {
			batches <- struct{}{}
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- d.Run(ctx) }()
	defer func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	}()
	for _, protocol := range []probe.Protocol{probe.TCP, probe.SYN, probe.HTTP} {
		specs := make([]probe.Spec, 50)
		for i := range specs {
			specs[i] = probe.Spec{Protocol: protocol, Host: testlab.TargetIPv4(i).String(), Port: 80, Period: 10 * time.Millisecond, Timeout: time.Minute}
		}
		if err := d.Apply("test", specs); err != nil {
			t.Fatal(err)
		}
		<-batches
		least := uint64(batch)
		for try := 0; try < 10 && least > batch/20; try++ {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			<-batches
			runtime.ReadMemStats(&after)
			least = min(least, after.Mallocs-before.Mallocs)
		}
		if t.Logf("%s: %d allocations during %d probes", protocol, least, batch); least > batch/20 {
			t.Fail()
		}
	}
}
