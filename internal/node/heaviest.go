package node

import "hash/maphash"

// heaviest counts the most frequent keys of a stream in bounded memory, after Misra and Gries.
// Counts are exact until it runs out of room, and then short by the stream's length over room at most.
type heaviest[K comparable, D any] struct {
	room    int
	seed    maphash.Seed
	places  map[uint64]int32 // by hash, which takes a third of the memory that keys would
	counted []counted[K, D]
}

type counted[K comparable, D any] struct {
	key    K
	count  uint32
	detail D // of the times it was seen since it got its place
}

func newHeaviest[K comparable, D any](room int) *heaviest[K, D] {
	return &heaviest[K, D]{room: room, seed: maphash.MakeSeed(), places: map[uint64]int32{}}
}

// add counts a key, and returns its detail, which is valid until the next call, or nil if it got no place.
func (h *heaviest[K, D]) add(key K) *D {
	hash := maphash.Comparable(h.seed, key)
	place, known := h.places[hash]
	if !known {
		if len(h.counted) == h.room {
			h.lowerAll()
			return nil
		}
		place = int32(len(h.counted))
		h.places[hash], h.counted = place, append(h.counted, counted[K, D]{key: key})
	}
	h.counted[place].count++
	return &h.counted[place].detail
}

func (h *heaviest[K, D]) lowerAll() {
	kept := h.counted[:0]
	clear(h.places)
	for _, c := range h.counted {
		if c.count--; c.count > 0 {
			h.places[maphash.Comparable(h.seed, c.key)], kept = int32(len(kept)), append(kept, c)
		}
	}
	h.counted = kept
}
