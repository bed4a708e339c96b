// Package soak runs the nolinger binary through a seeded schedule of faults, and
// compares what it reports with the test's own record of what was broken.
//
// No healthy target may be charged with a failure, and no outage missed. The
// attempts must add up to the servers' and nftables' counts, and memory,
// descriptors and goroutines must level off, which takes three rounds to show.
package soak

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	binary = flag.String("binary", "", "absolute path of a nolinger to test, in place of building one")
	length = flag.Duration("soak", 0, "how long to go on; every fault occurs at least once")
	rate   = flag.Int("rate", 500, "probes a second of the targets that stay healthy")
	seed   = flag.Uint64("seed", 1, "seed of the schedule")
)

// step is trouble on the node, which may fall within a real outage.
type step struct {
	trouble trouble
	outage  *outage
}

// round has each trouble and each outage once, in a seeded order and pairing.
func round(random *rand.Rand) []step {
	steps := make([]step, len(troubles))
	for i, j := range random.Perm(len(steps)) {
		steps[i].trouble = troubles[j]
	}
	for i, j := range random.Perm(len(steps))[:len(outages)] {
		steps[j].outage = &outages[i]
	}
	return steps
}

func TestSoak(t *testing.T) {
	t.Logf("seed %d, %d probes a second, at least %v", *seed, *rate, *length)
	l, schedule := newLab(t), rand.New(rand.NewPCG(*seed, 0))
	began, rounds := time.Now(), 0
	before := l.settle()
	var samples []usage
	for ; rounds == 0 || time.Since(began) < *length; rounds++ {
		for _, s := range round(schedule) {
			name, broken := l.play(s)
			after := l.settle()
			l.judge(name, broken, before, after)
			samples = append(samples, l.usage())
			t.Logf("%4.0fs %-40s %+v, %v", time.Since(began).Seconds(), name, after.total(""), samples[len(samples)-1])
			before = after
		}
	}
	t.Logf("%d rounds, %.0f runs a second, faults included", rounds, float64(before.total("").runs())/time.Since(began).Seconds())
	// A burst leaves idle sockets for a minute. A shortage closes those, but none that leaked.
	l.limitDescriptors()
	l.judge("the last shortage of descriptors", "", before, l.settle())
	l.expectAttemptsAddUp()
	l.expectFlat(append(samples, l.usage()), rounds)
	l.stop()
}

// play returns the step's name, and the group of probes whose target it really broke.
func (l *lab) play(s step) (name, broken string) {
	if s.outage == nil {
		s.trouble.cause(l)
		return s.trouble.name, ""
	}
	name, broken = s.trouble.name+" + "+s.outage.name, s.outage.group
	mend := s.outage.begin(l)
	before := l.probes()
	s.trouble.cause(l)
	after := l.await(name+": the outage to be reported", func(p status) bool {
		return p.group() != broken || p.State == "failure"
	})
	for probe, p := range after {
		// One run may have had its answer before the outage began.
		if passes := p.Counts.Success - before[probe].Counts.Success; p.group() == broken && passes > 1 {
			l.t.Errorf("%s: %s passed %d times while its target was down", name, probe, passes)
		}
	}
	mend()
	return name, broken
}
