//go:build vm

package node

import (
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

// make test-vm KERNELS=6.12 PACKAGES=internal/node VMFLAGS='-test.run=NONE -test.bench=Million -test.timeout=14m'
func BenchmarkAMillionEntries(b *testing.B) {
	guest := testlab.NeedGuest(b)
	guest.Sysctl(b, "net.netfilter.nf_conntrack_buckets", "1048576")
	guest.Sysctl(b, "net.netfilter.nf_conntrack_max", "1100000")
	benchmarkHolders(b, 1_000_000)
}
