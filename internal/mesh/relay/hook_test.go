package relay

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/nolinger/nolinger/internal/attempt"
	"github.com/nolinger/nolinger/internal/mesh/istio"
	"github.com/nolinger/nolinger/internal/testlab"
	"github.com/nolinger/nolinger/socket"
)

func TestAHookLastsAsLongAsItsCaller(t *testing.T) {
	t.Parallel()
	const hook, probe, limit = "/app-lifecycle/a/prestopz", "/app-health/a/livez", 200 * time.Millisecond
	arrived, drained := make(chan context.Context, 2), make(chan struct{})
	application := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var release chan struct{}
		if request.URL.Path == "/drain" {
			arrived <- request.Context()
			release = drained
		}
		select {
		case <-release:
		case <-request.Context().Done():
		}
	}))
	defer application.Close()
	dialer, err := socket.NewDialer(socket.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer dialer.Close()
	checker := attempt.New(dialer)
	defer checker.Close()
	port := istio.Port(application.Listener.Addr().(*net.TCPAddr).Port)
	server := httptest.NewUnstartedServer(New(Options{
		Checker: checker, Application: "127.0.0.1", DefaultTimeout: limit, Logger: slog.New(slog.DiscardHandler),
		Probers: map[string]istio.Prober{hook: {HTTPGet: &istio.HTTPGet{Port: port, Path: "/drain"}}, probe: {HTTPGet: &istio.HTTPGet{Port: port}}},
	}))
	// The real server's limits, made short. That on headers would only make the test flaky.
	server.Config.ReadTimeout, server.Config.WriteTimeout, server.Config.ReadHeaderTimeout, server.Config.IdleTimeout = limit, limit, time.Minute, time.Minute
	server.Start()
	defer server.Close()
	ask := func(ctx context.Context, path string) <-chan int {
		status := make(chan int, 1)
		go func() {
			defer close(status)
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)
			if response, err := server.Client().Do(request); err == nil {
				response.Body.Close()
				status <- response.StatusCode
			}
		}()
		return status
	}

	patient := ask(t.Context(), hook)
	<-arrived
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	ask(ctx, hook)
	abandoned := <-arrived
	for range 2 { // by which time every limit has passed for the hooks too
		if got := <-ask(t.Context(), probe); got != http.StatusInternalServerError {
			t.Errorf("a probe that hangs gave %d", got)
		}
	}
	if abandoned.Err() != nil {
		t.Error("a hook was cut while its caller waited")
	}
	hangUp()
	testlab.Eventually(t, "the abandoned hook to end", func() bool { return abandoned.Err() != nil })
	close(drained)
	if got := <-patient; got != http.StatusOK {
		t.Errorf("the long hook gave %d", got)
	}
}
