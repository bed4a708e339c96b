package page

import (
	"encoding/json"
	"net/http"
	"net/url"
	"sync"

	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/report/summary"
)

const tablePath = "/assets/probes.json"

// table serves one page of the probes, for a tab that was opened before an upgrade.
type table struct {
	daemon *daemon.Daemon
	turn   sync.Locker
}

func (t table) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	query, err := summary.ParseQuery(url.Values{"q": request.URL.Query()["search"], "page": request.URL.Query()["page"]})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(t.read(query)) // fails only if the client has left
}

func (t table) read(query summary.Query) summary.Table {
	t.turn.Lock()
	defer t.turn.Unlock()
	return summary.List(t.daemon.Probes(), query)
}
