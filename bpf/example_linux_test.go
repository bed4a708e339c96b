package bpf_test

import (
	"fmt"
	"log"

	"github.com/nolinger/nolinger/bpf"
)

// Which processes have found no free port. A real program would wait between
// Load and Consumers, as counting starts at Load.
func Example() {
	set, err := bpf.Load()
	if err != nil {
		log.Print(err) // as without CAP_BPF and CAP_PERFMON
		return
	}
	defer set.Close()

	err = set.Consumers(func(consumer bpf.Consumer, counts bpf.Counts) {
		if counts.AllocationFailures > 0 {
			log.Printf("%q found no port %d times", consumer.Name, counts.AllocationFailures)
		}
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
}
