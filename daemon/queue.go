package daemon

import "time"

// queue is a heap of entries by when they start. It is written out because it
// is on each run's path: with the keys inline, sifting touches no entry but those it moves.
type queue struct {
	epoch time.Time
	items []queued
}

type queued struct {
	at    time.Duration // since the epoch
	entry *entry
}

func (q *queue) push(e *entry, at time.Time) {
	if q.epoch.IsZero() {
		q.epoch = at
	}
	q.items = append(q.items, queued{})
	q.settle(len(q.items)-1, queued{at.Sub(q.epoch), e})
}

// move makes a queued entry start at another time.
func (q *queue) move(e *entry, at time.Time) {
	q.settle(e.queueIndex, queued{at.Sub(q.epoch), e})
}

// firstAt is when the first entry starts. The queue must not be empty.
func (q *queue) firstAt() time.Time { return q.epoch.Add(q.items[0].at) }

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
	for ; i > 0 && item.at < q.items[(i-1)/arity].at; i = (i - 1) / arity {
		put(i, q.items[(i-1)/arity])
	}
	for {
		least, leastAt := i, item.at
		for child := arity*i + 1; child < min(arity*i+arity+1, len(q.items)); child++ {
			if q.items[child].at < leastAt {
				least, leastAt = child, q.items[child].at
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
