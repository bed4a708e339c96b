package daemon

import "time"

// queue is a heap of entries by when they are due. It is written out because it
// is on each run's path: with the keys inline, sifting touches no entry but those it moves.
type queue struct {
	epoch time.Time
	items []queued
}

type queued struct {
	due   time.Duration // since the epoch
	entry *entry
}

func (q *queue) push(e *entry) {
	if q.epoch.IsZero() {
		q.epoch = e.due
	}
	q.items = append(q.items, queued{})
	q.settle(len(q.items)-1, queued{e.due.Sub(q.epoch), e})
}

// move makes a queued entry due at another time.
func (q *queue) move(e *entry, due time.Time) {
	e.due = due
	q.settle(e.queueIndex, queued{due.Sub(q.epoch), e})
}

func (q *queue) remove(e *entry) {
	last := len(q.items) - 1
	filler := q.items[last]
	q.items[last], q.items = queued{}, q.items[:last]
	if filler.entry != e {
		q.settle(e.queueIndex, filler)
	}
	e.queueIndex = -1
}

// settle puts item where it belongs, starting from the hole at i.
func (q *queue) settle(i int, item queued) {
	const arity = 4
	put := func(at int, item queued) { q.items[at], item.entry.queueIndex = item, at }
	for ; i > 0 && item.due < q.items[(i-1)/arity].due; i = (i - 1) / arity {
		put(i, q.items[(i-1)/arity])
	}
	for {
		least, leastDue := i, item.due
		for child := arity*i + 1; child < min(arity*i+arity+1, len(q.items)); child++ {
			if q.items[child].due < leastDue {
				least, leastDue = child, q.items[child].due
			}
		}
		if least == i {
			put(i, item)
			return
		}
		put(i, q.items[least])
		i = least
	}
}
