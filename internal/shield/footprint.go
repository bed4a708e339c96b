package shield

const (
	// MaxDestinations is MAX_DESTINATIONS of maps.h. Those that are only listed count too.
	MaxDestinations = 4096
	maxSpares       = 256
)

// EntriesFor is the conntrack entries reserved for a destination. They let all of
// its probes overlap, and one follow a redirect.
func EntriesFor(probes int) int {
	const most = 6
	return min(max(probes, 1)+1, most)
}

// SparesFor is the spare entries in a table of a size: enough for about a dozen pods, and more on a node that has many.
func SparesFor(destinations int, size uint64) int {
	if destinations == 0 {
		return 0
	}
	return min(32+destinations/2, int(min(maxSpares, size/16)))
}
