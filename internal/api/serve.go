package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/net/netutil"
)

// These bound what clients can take from the probes: descriptors and memory.
const (
	maxClients     = 128
	maxHeaderBytes = 16 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 90 * time.Second
)

// Serve answers requests until ctx ends, and then closes the listener and all connections.
// webConfig, if not empty, is a Prometheus web configuration file with TLS and authentication.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, webConfig string, logger *slog.Logger) error {
	server := &http.Server{
		Handler:        handler,
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := web.Serve(netutil.LimitListener(listener, maxClients), server, &web.FlagConfig{WebConfigFile: &webConfig}, logger)
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
