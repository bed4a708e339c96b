package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/nolinger/nolinger/internal/shield"
	"github.com/nolinger/nolinger/socket"
)

const (
	askTimeout     = 2 * time.Second
	maxAnswerBytes = 16 << 20
)

// AskShield reads the shield's status from a daemon on this node. It sends nothing unless something listens at address.
func AskShield(ctx context.Context, address netip.AddrPort) (*shield.Status, error) {
	if err := checkListener(address); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address.String()+"/api/v1/shield", nil)
	if err != nil {
		return nil, err
	}
	// The answer matters most when no ephemeral port is left.
	dialer, err := socket.NewDialer(socket.Options{})
	if err != nil {
		return nil, err
	}
	defer dialer.Close()
	// A bare transport takes no proxy and follows no redirect, so nothing leaves the node.
	response, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s did not answer in %v", address, askTimeout)
	} else if err != nil {
		return nil, fmt.Errorf("%s did not answer: %w", address, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusBadRequest, http.StatusUnauthorized:
		return nil, fmt.Errorf("%s answered HTTP %d, as a daemon does that wants TLS or a password", address, response.StatusCode)
	default:
		return nil, fmt.Errorf("%s answered HTTP %d", address, response.StatusCode)
	}
	var status shield.Status
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&status)
	if err != nil || !slices.Contains([]shield.Mode{shield.Off, shield.Observe, shield.On}, status.Mode) {
		return nil, fmt.Errorf("%s did not answer with a shield's status", address)
	}
	return &status, nil
}
