package document

import (
	"fmt"
	"strings"
)

// Nearest returns the name that word is most likely a misspelling of, or "".
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(1+len(word)/5, 3)
	for _, name := range names {
		if len(word) > len(name)+limit || len(name) > len(word)+limit {
			continue
		}
		if d := distance(word, strings.ToLower(name)); d <= limit {
			best, limit = name, d-1
		}
	}
	return best
}

// Hint tells the author of an unknown word what to write instead.
func Hint(word string, names []string) string {
	if name := Nearest(word, names); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	for _, name := range names {
		if len(word) >= 4 && strings.Contains(strings.ToLower(name), strings.ToLower(word)) {
			return fmt.Sprintf("did you mean %q?", name)
		}
	}
	return "expected one of " + strings.Join(names, ", ")
}

// distance counts the insertions, deletions, changes and swaps of neighbours between a and b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
