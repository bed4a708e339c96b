package target

import "testing"

func TestRequestMayBeSplitAnywhere(t *testing.T) {
	request := []byte("GET / HTTP/1.1\r\nHost: a\r\r\n\r\n")
	for cut := range request {
		first := match(0, request[:cut])
		if first == len(endOfRequest) || match(first, request[cut:]) != len(endOfRequest) {
			t.Errorf("split after %q: the end was misplaced", request[:cut])
		}
	}
}
