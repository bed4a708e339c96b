package daemon

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nolinger/nolinger/probe"
)

// A benchmark shorter than its probes' period waits for the first of its list.
func TestAListThatTakesItsServersInTurnStartsInOrder(t *testing.T) {
	var entries []*entry
	for i := range 2500 {
		entries = append(entries, &entry{spec: &probe.Spec{Host: fmt.Sprint("h", i%10), Period: 5 * time.Second}})
	}
	new(spread).admit(entries, time.Now())
	if !slices.IsSortedFunc(entries, func(a, b *entry) int { return a.due.Compare(b.due) }) || entries[499].due.Sub(entries[0].due) >= time.Second {
		t.Errorf("the 500th starts after %v", entries[499].due.Sub(entries[0].due))
	}
}
