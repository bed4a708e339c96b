package daemon

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQueueGivesTheEarliestFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sometime := func() time.Time { return time.Unix(random.Int64N(1000), 0) }
	var q queue
	var all []*entry
	for range 5000 {
		switch i := random.IntN(len(all) + 1); {
		case i == len(all) || i%2 == 0 && len(all) < 200:
			all = append(all, &entry{due: sometime()})
			q.push(all[len(all)-1], all[len(all)-1].due)
		case i%3 == 0:
			all[i].due = sometime()
			q.move(all[i], all[i].due)
		default:
			q.remove(all[i])
			all = slices.Delete(all, i, i+1)
		}
		if len(q.items) != len(all) || slices.ContainsFunc(all, func(e *entry) bool { return e.due.Before(q.items[0].entry.due) }) {
			t.Fatal("the first entry is not the earliest")
		}
	}
}
