package acceptance

import (
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The server needs 0.6 s for all the probes, so it would fail those that came at once.
func TestProbesKeepTheirSpreadAfterAPause(t *testing.T) {
	const period = 2 * time.Second
	where := loopback(t)
	var serving sync.Mutex
	server := serve(t, where, func(http.ResponseWriter, *http.Request) {
		serving.Lock()
		defer serving.Unlock()
		time.Sleep(10 * time.Millisecond)
	})
	var probes []probe
	for i := range 60 {
		probes = append(probes, probe{name: fmt.Sprint(i), url: "http://" + server, period: period, timeout: 450 * time.Millisecond})
	}
	d := runProbes(t, where, probes...)
	d.Signal(t, syscall.SIGSTOP)
	time.Sleep(period + period/5)
	d.Signal(t, syscall.SIGCONT)
	d.awaitRuns(t, 2)
	for _, p := range d.probes(t) {
		if p.Counts.Failure > 0 {
			t.Errorf("%+v", p)
		}
	}
}
