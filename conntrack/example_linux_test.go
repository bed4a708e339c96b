package conntrack_test

import (
	"fmt"
	"log"

	"github.com/nolinger/nolinger/conntrack"
)

// The node's headroom, read once and with no privilege.
func Example() {
	monitor, err := conntrack.Open(conntrack.Options{Accounting: conntrack.Netlink})
	if err != nil {
		log.Fatal(err)
	}
	defer monitor.Close()

	node := monitor.Refresh()
	for _, destination := range node.Ports.Destinations {
		log.Printf("%v holds %d of %d ports", destination.Address, destination.Used, destination.Capacity)
	}
	fmt.Println("read through", node.Source)
	// Output: read through netlink
}
