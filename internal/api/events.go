package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/probe"
)

const (
	// maxStreams leaves most of maxClients to the other routes.
	maxStreams = 32
	// keepAlive finds clients that have gone, and keeps proxies from closing a quiet stream.
	keepAlive = 15 * time.Second
)

type stateChange struct {
	Name     string        `json:"name"`
	Kind     probe.Kind    `json:"kind"`
	State    probe.Outcome `json:"state"`
	Previous probe.Outcome `json:"previous"`
	Last     *probe.Result `json:"last"`
}

// eventStreams serves changes as server-sent events.
type eventStreams struct {
	daemon *daemon.Daemon
	open   chan struct{}
}

func newEventStreams(d *daemon.Daemon) eventStreams {
	return eventStreams{d, make(chan struct{}, maxStreams)}
}

func (s eventStreams) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	select {
	case s.open <- struct{}{}:
		defer func() { <-s.open }()
	default:
		http.Error(w, fmt.Sprintf("%d event streams are open already", maxStreams), http.StatusTooManyRequests)
		return
	}
	events := s.daemon.Subscribe(request.Context())
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	control := http.NewResponseController(w)
	_, err := io.WriteString(w, ": connected\n\n")
	for err == nil && control.Flush() == nil {
		var event daemon.Event
		select {
		case event = <-events:
		case <-time.After(keepAlive):
		}
		// Each write gets its own deadline, so only a client that stops reading is dropped.
		if err = request.Context().Err(); err == nil {
			err = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		}
		if err == nil {
			err = writeEvent(w, event)
		}
	}
}

// writeEvent writes a comment for the zero event.
func writeEvent(w io.Writer, event daemon.Event) error {
	if event.Missed > 0 {
		if err := writeData(w, "missed", map[string]int{"missed": event.Missed}); err != nil {
			return err
		}
	}
	switch {
	case event.Incident != nil:
		return writeData(w, "incident", event.Incident)
	case event.Spec != nil:
		return writeData(w, "state", stateChange{event.Spec.Name, event.Spec.Kind, event.State, event.Previous, ifRun(event.Result)})
	}
	_, err := io.WriteString(w, ": still here\n\n")
	return err
}

func writeData[Data any](w io.Writer, name string, data Data) error {
	line, err := json.Marshal(data)
	if err == nil {
		_, err = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", name, line)
	}
	return err
}
