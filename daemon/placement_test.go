package daemon

import (
	"fmt"
	"math"
	"testing"

	"github.com/nolinger/nolinger/probe"
)

func TestShardsAreTakenAsTheRateNeeds(t *testing.T) {
	s := simulate(t)
	s.shards = append(s.shards, simulate(t).shard, simulate(t).shard)
	var specs []probe.Spec
	for _, c := range []struct {
		probes int
		want   string
	}{{10, "[10 0 0]"}, {20, "[10 10 0]"}, {90, "[30 30 30]"}, {0, "[0 0 0]"}} {
		for len(specs) < c.probes {
			spec := every(fmt.Sprint(len(specs)), ms)
			spec.Group = fmt.Sprint(len(specs) / 5)
			specs = append(specs, spec)
		}
		s.apply(t, specs[:c.probes]...)
		var thousands []int
		for _, shard := range s.shards {
			thousands = append(thousands, int(math.Round(shard.rate/1000)))
			for name, group := range shard.groups {
				same(t, "members of group "+name, len(group.members), "5")
			}
		}
		same(t, "rates", thousands, c.want)
	}
}
