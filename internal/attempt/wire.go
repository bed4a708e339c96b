package attempt

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// maxOpening is enough for the page with which a TLS port turns plaintext away.
const maxOpening = 1024

// wireState is what was seen of one connection beneath a library, whose own
// errors often drop the cause.
type wireState struct {
	// opening is the first bytes that the target sent.
	opening []byte
	// broke is the first error in reading or writing that was not of our making.
	broke error

	// handshakeBegan is zero for plaintext.
	handshakeBegan time.Time
	// handshake is zero until the handshake has succeeded.
	handshake    time.Duration
	handshakeErr error
	// alert is a TLS alert that came after the handshake.
	alert error
}

func (s *wireState) isTLS() bool { return !s.handshakeBegan.IsZero() }

// A wire watches the latest connection of an attempt.
type wire struct {
	trace *trace

	mu     sync.Mutex
	latest *wireState
	// expiry is the earliest of all the attempt's connections.
	expiry time.Time
}

// next forgets the last connection, and returns the state of the one to come.
func (w *wire) next() *wireState {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = new(wireState)
	return w.latest
}

func (w *wire) seen() (state wireState, expiry time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest != nil {
		state = *w.latest
	}
	return state, w.expiry
}

func (w *wire) beginHandshake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.handshakeBegan = time.Now()
}

func (w *wire) endHandshake(state tls.ConnectionState, err error) {
	if rejected, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		w.noteCertificates(rejected.UnverifiedCertificates)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest.handshakeErr = err; err == nil && w.latest.isTLS() {
		w.latest.handshake = time.Since(w.latest.handshakeBegan)
		w.trace.handshake(state, w.latest.handshake)
	}
}

func (w *wire) noteAlert(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.alert = err
}

// watchCertificates notes the server's certificates even if it then refuses ours.
func (w *wire) watchCertificates(config *tls.Config) {
	config.VerifyConnection = func(state tls.ConnectionState) error {
		w.noteCertificates(state.PeerCertificates)
		return nil
	}
}

func (w *wire) noteCertificates(chain []*x509.Certificate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range chain {
		if w.expiry.IsZero() || c.NotAfter.Before(w.expiry) {
			w.expiry = c.NotAfter
		}
		if w.trace != nil {
			w.trace.line("*", fmt.Sprintf("certificate %q, issued by %q, expires %s, names %v, addresses %v",
				c.Subject, c.Issuer, c.NotAfter.UTC().Format(time.RFC3339), c.DNSNames, c.IPAddresses))
		}
	}
}

type watchedConn struct {
	net.Conn
	wire  *wire
	state *wireState
}

func (c *watchedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.note(into[:n], err)
	return n, err
}

func (c *watchedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.note(nil, err)
	return n, err
}

func (c *watchedConn) note(received []byte, err error) {
	c.wire.mu.Lock()
	defer c.wire.mu.Unlock()
	state := c.state
	if !state.isTLS() {
		state.opening = append(state.opening, received[:min(len(received), maxOpening-len(state.opening))]...)
	}
	if state.broke == nil && !errors.Is(err, net.ErrClosed) {
		state.broke = err
	}
}
