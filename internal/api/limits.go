package api

import (
	"fmt"
	"net/http"
)

// Each kind of request has a limit of its own, so that none can crowd out another.
// Together they leave nearly half of maxConnections to /healthz and /readyz, which have none.
const (
	maxStreams = 32
	maxLists   = 8
	maxScrapes = 32
	maxOthers  = 32
)

// A limit counts the requests of one kind.
type limit struct {
	what   string
	places chan struct{}
}

func newLimit(most int, what string) limit { return limit{what, make(chan struct{}, most)} }

// run calls work, or else refuses the request at once.
func (l limit) run(w http.ResponseWriter, work func()) {
	select {
	case l.places <- struct{}{}:
		defer func() { <-l.places }()
		work()
	default:
		w.Header().Set("Retry-After", "1")
		http.Error(w, fmt.Sprintf("the limit of %d %s at once is reached", cap(l.places), l.what), http.StatusTooManyRequests)
	}
}

func atMost(most int, what string, handler http.HandlerFunc) http.HandlerFunc {
	l := newLimit(most, what)
	return func(w http.ResponseWriter, request *http.Request) { l.run(w, func() { handler(w, request) }) }
}

// onlyReading refuses what no route has a use for: other methods, and bodies.
func onlyReading(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if request.ContentLength != 0 {
			w.Header().Set("Connection", "close") // or net/http would wait for the body before it answers
		}
		switch {
		case request.Method != http.MethodGet && request.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "only GET and HEAD are served", http.StatusMethodNotAllowed)
		case request.ContentLength != 0:
			http.Error(w, "a request cannot have a body", http.StatusRequestEntityTooLarge)
		default:
			handler.ServeHTTP(w, request)
		}
	}
}
