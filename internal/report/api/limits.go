package api

import (
	"fmt"
	"net/http"
)

// Each kind of request has a limit of its own, so that none can crowd out another.
// Together they leave some of the server's connections to /healthz and /readyz, which have none.
const (
	maxStreams = 32
	maxLists   = 64
	maxScrapes = 80
	maxOthers  = 64
)

func atMost(most int, what string, handler http.HandlerFunc) http.HandlerFunc {
	places := make(chan struct{}, most)
	return func(w http.ResponseWriter, request *http.Request) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			handler(w, request)
		default:
			refuse(w, most, what)
		}
	}
}

func refuse(w http.ResponseWriter, most int, what string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, fmt.Sprintf("the limit of %d %s at once is reached", most, what), http.StatusTooManyRequests)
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
