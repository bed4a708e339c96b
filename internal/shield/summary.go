package shield

// Shielded counts the destinations whose probes are steered.
func (s *Status) Shielded() (count int) {
	for _, destination := range s.Destinations {
		if destination.Shielded {
			count++
		}
	}
	return count
}
