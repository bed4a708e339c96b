package api

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// maxUnsent bounds the memory of scrapes that are ready and not yet taken by their clients.
const maxUnsent = maxScrapes

// scrapes prepares an answer before it sends any of it, so that a client that
// does not read holds none of the places of maxScrapes.
type scrapes struct {
	metrics http.Handler
	waiting limit
	alike   singleflight.Group
	turn    sync.Mutex // gathering takes megabytes

	mu     sync.Mutex
	unsent []*http.ResponseController // oldest first
}

func newScrapes(metrics http.Handler) *scrapes {
	return &scrapes{metrics: metrics, waiting: newLimit(maxScrapes, "scrapes")}
}

func (s *scrapes) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var answer *heldAnswer
	if s.waiting.run(w, func() { answer = s.prepare(request) }); answer == nil {
		return
	}
	control := http.NewResponseController(w)
	s.beginSending(control)
	defer s.endSending(control)
	maps.Copy(w.Header(), answer.header.Clone())
	w.WriteHeader(cmp.Or(answer.status, http.StatusOK))
	_, _ = w.Write(answer.body.Bytes()) // fails only if the client has left, or was cut off
}

// prepare gives one answer to the scrapes that ask for the same format and series at the same time.
func (s *scrapes) prepare(request *http.Request) *heldAnswer {
	shared, _, _ := s.alike.Do(request.URL.RawQuery+" "+request.Header.Get("Accept"), func() (any, error) {
		s.turn.Lock()
		defer s.turn.Unlock()
		answer := &heldAnswer{header: http.Header{}}
		s.metrics.ServeHTTP(answer, request)
		return answer, nil
	})
	answer, _ := shared.(*heldAnswer)
	return answer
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

type heldAnswer struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (a *heldAnswer) Header() http.Header            { return a.header }
func (a *heldAnswer) WriteHeader(status int)         { a.status = status }
func (a *heldAnswer) Write(data []byte) (int, error) { return a.body.Write(data) }
