package census

import (
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestCapacityLeavesOutReservedPorts(t *testing.T) {
	where := testlab.NewNamespace(t)
	where.Sysctl(t, "net.ipv4.ip_local_port_range", "40000 40999")
	where.Sysctl(t, "net.ipv4.ip_local_reserved_ports", "80,40900-41100")
	var limits Limits
	if err := where.Do(func() error {
		c := Open(nil, "", nil)
		defer c.Close()
		limits = c.Limits
		return nil
	}); err != nil || limits.Ports != 900 {
		t.Errorf("%d ports, want 900; error %v", limits.Ports, err)
	}
}
