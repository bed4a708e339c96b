package shield

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/ctnetlink"
	"github.com/nolinger/nolinger/internal/testlab"
)

func TestAPortRestsForAsLongAsItsTargetMayHoldState(t *testing.T) {
	ended := func(state uint8, err unix.Errno) bpfRecord {
		return bpfRecord{Sent: 1, Connected: 1, LastState: state, Error: uint32(err)}
	}
	for name, c := range map[string]struct {
		record bpfRecord
		want   time.Duration
	}{
		"refused":                       {bpfRecord{Sent: 1, Answered: 1, Error: uint32(unix.ECONNREFUSED)}, restClean},
		"refused by ICMP":               {bpfRecord{Sent: 1, Error: uint32(unix.ECONNREFUSED)}, restUnanswered},
		"unanswered":                    {bpfRecord{Sent: 1}, restUnanswered},
		"the target closed first":       {ended(unix.BPF_TCP_LAST_ACK, 0), restClean},
		"the target reset":              {ended(unix.BPF_TCP_ESTABLISHED, unix.ECONNRESET), restReset},
		"data came after our FIN":       {ended(unix.BPF_TCP_FIN_WAIT2, unix.ECONNRESET), restUnacknowledged},
		"our FIN never arrived":         {ended(unix.BPF_TCP_FIN_WAIT1, unix.ETIMEDOUT), restOpen},
		"we reset a target that closed": {ended(unix.BPF_TCP_CLOSE_WAIT, 0), restExpiring},
		"we reset an open target":       {ended(unix.BPF_TCP_ESTABLISHED, 0), restOpen},
	} {
		if got := restAfter(&c.record); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestAPortWhoseReportWasLostComesBack(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	s, _ := start(t, On, becomeProber(t))
	s.Apply("pods", podsAt(standInTarget))
	s.mu.Lock()
	defer s.mu.Unlock()
	r, now := s.catalog.watched[standInTarget].ring, time.Now()
	r.clean.take(7)
	for range 2 {
		s.lender.audit(r, now)
	}
	if s.lender.advance(s.catalog.watched, now.Add(restOpen-time.Second)); r.clean.has(7) {
		t.Error("it did not rest")
	}
	if s.lender.advance(s.catalog.watched, now.Add(restOpen)); !r.clean.has(7) || len(r.waiting) > 0 {
		t.Errorf("it is not back, or others have left: %v", r.waiting)
	}
}

func TestWhatAnEarlierDaemonLeftIsTakenUpInTurns(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	s, err := Open(Options{Mode: On, Cgroup: becomeProber(t), Ports: block}) // without Run, only this test advances it
	must(t, err)
	defer func() { must(t, s.stop()) }()
	source := netip.MustParseAddr("127.0.0.1")
	var targets []netip.AddrPort
	for i := range uint16(4) {
		target := netip.AddrPortFrom(source, 80+i)
		targets = append(targets, target)
		for port := block.Low; port <= block.High; port++ {
			s.lender.inherited[target] = append(s.lender.inherited[target], ctnetlink.Entry{Tuple: ctnetlink.TCP(netip.AddrPortFrom(source, port), target)})
		}
	}
	lookedAt := func() (ports int) {
		for _, w := range s.lender.queue {
			if w.resting {
				ports++
			}
		}
		return ports
	}
	if s.Apply("pods", podsAt(targets...)); lookedAt() != leftoversPerTick {
		t.Errorf("Apply looked at %d ports, want %d", lookedAt(), leftoversPerTick)
	}
	if s.lender.advance(s.catalog.watched, s.lender.queue[0].ended); lookedAt() != leftoversPerTick {
		t.Errorf("%d ports were looked at before the next tick", lookedAt())
	}
	later := time.Now().Add(time.Second)
	for turn := 1; turn <= 3; turn++ {
		if s.lender.advance(s.catalog.watched, later); lookedAt() != leftoversPerTick+turn*portsPerTurn {
			t.Errorf("%d ports were looked at after turn %d", lookedAt(), turn)
		}
	}
}

// A destination's route may have changed, and with it the source address.
func TestAnInheritedPortWaitsForEachOfItsSources(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	here := testlab.Current(t)
	here.Sysctl(t, "net.ipv4.tcp_timestamps", "0")
	go serve(here.Listen(t, standInTarget.String()))
	stuck := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.9"), block.Low)
	conn, err := net.DialTCP("tcp", net.TCPAddrFromAddrPort(stuck), net.TCPAddrFromAddrPort(standInTarget))
	must(t, err)
	must(t, conn.Close())
	testlab.Eventually(t, "a TIME_WAIT socket", func() bool { return here.TimeWait(t) == 1 })

	s, err := Open(Options{Mode: On, Cgroup: becomeProber(t), Ports: block})
	must(t, err)
	defer func() { must(t, s.stop()) }()
	free := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), block.Low)
	s.lender.inherited[standInTarget] = []ctnetlink.Entry{{Tuple: ctnetlink.TCP(free, standInTarget)}}
	s.Apply("pods", podsAt(standInTarget))
	r := s.catalog.watched[standInTarget].ring
	isOffered := func(after time.Duration) bool {
		s.lender.advance(s.catalog.watched, time.Now().Add(after))
		return r.clean.has(r.bitOf(block.Low)) || r.resting.has(r.bitOf(block.Low))
	}
	if isOffered(restUnacknowledged) {
		t.Fatal("the port is offered, though no connect could take over its socket")
	}
	if isOffered(time.Hour) {
		t.Fatal("the port is offered before its socket has gone")
	}
	r.waiting[r.bitOf(block.Low)].timestamps = true // as good as gone
	if !isOffered(2 * time.Hour) {
		t.Error("the port never came back")
	}
}

func TestDestinationsAreBoundedAndPodsComeFirst(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	s, _ := start(t, Observe, becomeProber(t))
	files := []Destination{{Address: "example.test:80"}}
	for i := range 5000 {
		files = append(files, Destination{Address: fmt.Sprintf("127.0.0.2:%d", i+1)})
	}
	s.Apply("files", files)
	s.Apply("pods", podsAt(standInTarget))
	status := s.Status()
	if len(status.Destinations) != MaxDestinations || status.LeftOut != 5002-4096 || rowOf(s, standInTarget).Pod == "" {
		t.Errorf("%d listed, %d left out, the pod's is %+v", len(status.Destinations), status.LeftOut, rowOf(s, standInTarget))
	}
}

func TestAnAddressThatGoesToAnotherPodHasNoPast(t *testing.T) {
	if !testlab.Isolate(t) {
		return
	}
	s, _ := start(t, On, becomeProber(t))
	pod := podsAt(standInTarget)
	s.Apply("pods", pod)
	if _, err := dialProbe(standInTarget, time.Second); err == nil {
		t.Fatal("a closed port passed")
	}
	history := func() []Attempt { return s.Attempts(standInTarget, time.Time{}, time.Now()) }
	testlab.Eventually(t, "the refusal's record", func() bool { return len(history()) == 1 && history()[0].Outcome == Refused })
	s.Apply("pods", []Destination{{Address: pod[0].Address, Pod: "lab/next", PodUID: "next"}})
	if row := rowOf(s, standInTarget); len(history()) > 0 || row.Connects > 0 || row.Pod != "lab/next" || s.Status().Totals.FailedConnects != 1 {
		t.Errorf("%+v", s.Status())
	}
}

func TestTroubledAttemptsOutliveTheOthers(t *testing.T) {
	d, began := new(destination), time.Now()
	for i := range 1000 {
		outcome := Connected
		if i < 100 {
			outcome = NoPort
		}
		d.remember(Attempt{Time: began.Add(time.Duration(i) * time.Second), Outcome: outcome})
	}
	all := d.attempts(began, began.Add(time.Hour))
	if len(all) != 2*remembered || all[remembered-1].Time != began.Add(99*time.Second) || all[remembered].Outcome != Connected {
		t.Errorf("%d attempts: %+v", len(all), all)
	}
}
