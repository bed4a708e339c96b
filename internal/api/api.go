// Package api serves the daemon's state over HTTP. Every route only reads.
package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/page"
)

// pingTimeout is how long a probe loop may take to turn before /healthz fails.
const pingTimeout = 5 * time.Second

// Options are what the routes read.
type Options struct {
	Daemon  *daemon.Daemon
	Metrics http.Handler
	// Node gives the node document. Nil means the daemon's own.
	Node func() conntrack.Snapshot
	// Ready tells whether the first configuration is loaded.
	Ready func() bool
}

type routes struct{ Options }

// NewHandler returns the daemon's routes.
func NewHandler(options Options) http.Handler {
	if options.Node == nil {
		options.Node = options.Daemon.Node
	}
	r, mux := routes{options}, http.NewServeMux()
	mux.HandleFunc("GET /api/v1/probes", r.probes)
	mux.HandleFunc("GET /api/v1/node", r.node)
	mux.HandleFunc("GET /api/v1/incidents", r.incidents)
	mux.Handle("GET /api/v1/events", newEventStreams(options.Daemon))
	mux.Handle("GET /metrics", options.Metrics)
	mux.HandleFunc("GET /healthz", r.healthz)
	mux.HandleFunc("GET /readyz", r.readyz)
	page.Mount(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, request)
	})
}

func (r routes) node(w http.ResponseWriter, _ *http.Request) { writeJSON(w, r.Node()) }

func (r routes) healthz(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), pingTimeout)
	defer cancel()
	if err := r.Daemon.Ping(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (r routes) readyz(w http.ResponseWriter, _ *http.Request) {
	if !r.Ready() {
		http.Error(w, "the first configuration is not loaded yet", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func writeJSON[Document any](w http.ResponseWriter, document Document) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document) // fails only if the client has left
}
