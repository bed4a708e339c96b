package conntrack

import (
	"fmt"
	"net/netip"
	"strconv"
)

// number groups thousands. It is for counts, never for a port, an ID or a command.
func number(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func counted(n uint64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

func inUse(used uint64, limit string, secondsLeft *float64) string {
	verb := "are"
	if used == 1 {
		verb = "is"
	}
	text := fmt.Sprintf("%s of %s %s in use", number(used), limit, verb)
	if secondsLeft != nil && *secondsLeft > 0 {
		// Rounded down, as doctor's screen does.
		text += fmt.Sprintf(", and none will be left in %s s", number(max(1, uint64(*secondsLeft))))
	}
	return text
}

func portsInUse(used, capacity uint64, towards netip.AddrPort, secondsLeft *float64) string {
	return inUse(used, counted(capacity, "port", "ports")+" towards "+towards.String(), secondsLeft)
}
