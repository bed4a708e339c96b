package api

import (
	"bytes"
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxUnsent bounds the memory of scrapes that are ready and not yet taken by their clients.
const maxUnsent = 16

// scrapes prepares an answer before it sends any of it, so that a client that
// does not read holds none of the places of maxScrapes.
type scrapes struct {
	prepare http.HandlerFunc

	mu     sync.Mutex
	unsent []*http.ResponseController // oldest first
}

func newScrapes(metrics http.Handler) *scrapes {
	var turn sync.Mutex // gathering takes megabytes
	return &scrapes{prepare: atMost(maxScrapes, "scrapes", func(w http.ResponseWriter, request *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		metrics.ServeHTTP(w, request)
	})}
}

func (s *scrapes) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	answer := &heldAnswer{ResponseWriter: w}
	s.prepare(answer, request)
	if !answer.refused {
		control := http.NewResponseController(w)
		s.beginSending(control)
		defer s.endSending(control)
	}
	_, _ = answer.body.WriteTo(w) // fails only if the client has left, or was cut off
}

// beginSending makes room by cutting off the client that has taken longest.
func (s *scrapes) beginSending(control *http.ResponseController) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) == maxUnsent {
		_ = s.unsent[0].SetWriteDeadline(time.Unix(1, 0)) // fails only if it has left
		s.unsent = slices.Delete(s.unsent, 0, 1)
	}
	s.unsent = append(s.unsent, control)
}

func (s *scrapes) endSending(control *http.ResponseController) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent = slices.DeleteFunc(s.unsent, func(other *http.ResponseController) bool { return other == control })
}

// heldAnswer keeps the body back. The header leaves only with the body.
type heldAnswer struct {
	http.ResponseWriter
	body    bytes.Buffer
	refused bool
}

func (a *heldAnswer) WriteHeader(status int) {
	a.refused = status != http.StatusOK
	a.ResponseWriter.WriteHeader(status)
}

func (a *heldAnswer) Write(data []byte) (int, error) { return a.body.Write(data) }
