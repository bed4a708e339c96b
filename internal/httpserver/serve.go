// Package httpserver serves HTTP within limits, for the daemon and the relay.
package httpserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
)

const (
	// maxHeaderBytes covers the request line too. net/http allows 4 KiB on top.
	maxHeaderBytes = 16 << 10
	// maxHTTP2Streams keeps one connection from standing for hundreds.
	maxHTTP2Streams = 16
	readTimeout     = 10 * time.Second
	idleTimeout     = 90 * time.Second
	// WriteTimeout bounds an answer, unless its handler sets another deadline.
	WriteTimeout = 30 * time.Second
)

// Serve answers requests until ctx ends, and then closes the listener and all connections.
// webConfig, if not empty, is a Prometheus web configuration file with TLS and authentication.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, webConfig string, logger *slog.Logger) error {
	open := connections{all: make(map[net.Conn]*connection)}
	server := &http.Server{
		Handler:        open.protect(handler),
		ConnContext:    open.admit,
		ConnState:      open.forgetClosed,
		MaxHeaderBytes: maxHeaderBytes,
		HTTP2:          &http.HTTP2Config{MaxConcurrentStreams: maxHTTP2Streams, MaxReadFrameSize: maxHeaderBytes},
		ReadTimeout:    readTimeout,
		WriteTimeout:   WriteTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &webConfig}, logger)
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
