package finding

import "testing"

func TestEveryKindHasWords(t *testing.T) {
	for kind := range ShieldNotSteering + 1 {
		if message, fix := (Fact{Kind: kind}).Words(); message == "" || fix == "" {
			t.Errorf("kind %d: %q, %q", kind, message, fix)
		}
	}
}
