package bench_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/nolinger/nolinger/bench"
	"github.com/nolinger/nolinger/probe"
)

func Example() {
	bench.ServeLab() // first thing in main

	result, err := bench.Run(context.Background(), bench.Options{
		Probes:     []probe.Spec{{Protocol: probe.HTTP, Timeout: 10 * time.Second}},
		LabTargets: 10,
		Rate:       100,
		Duration:   time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Probes, "probes,", result.Failures, "failures; runs out:", result.SecondsToExhaustion != nil)
	// Output: 100 probes, 0 failures; runs out: false
}
