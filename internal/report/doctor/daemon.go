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

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/internal/node"
	"github.com/nolinger/nolinger/internal/shield"
	"github.com/nolinger/nolinger/socket"
)

const (
	askTimeout     = 2 * time.Second
	maxAnswerBytes = 16 << 20
)

// AskShield reads the shield's status from a daemon on this node.
func AskShield(ctx context.Context, address netip.AddrPort) (*shield.Status, error) {
	var status shield.Status
	err := ask(ctx, address, "/api/v1/shield", &status)
	if errors.Is(err, errNotJSON) || err == nil && !slices.Contains([]shield.Mode{shield.Off, shield.Observe, shield.On}, status.Mode) {
		return nil, fmt.Errorf("%s did not answer with a shield's status", address)
	} else if err != nil {
		return nil, err
	}
	return &status, nil
}

// AskNode adds what only a daemon knows: pods' names, and trouble from just before the watch.
func (r *Report) AskNode(ctx context.Context, address netip.AddrPort) error {
	var theirs conntrack.Snapshot
	if err := ask(ctx, address, "/api/v1/node", &theirs); err != nil {
		return err
	}
	r.learn(&theirs)
	return nil
}

func (r *Report) learn(theirs *conntrack.Snapshot) {
	byUID, byAddress := map[string]string{}, map[netip.Addr]string{}
	for _, c := range theirs.Consumers {
		if c.PodUID != "" {
			byUID[c.PodUID] = c.Pod
		}
	}
	byCgroup := map[string]string{}
	for _, user := range node.PortUsers(theirs) {
		byCgroup[user.Cgroup] = user.Pod
	}
	for _, user := range node.PortUsers(&r.Snapshot) {
		if name := byCgroup[user.Cgroup]; user.Pod != "" && name != "" {
			byUID[user.Pod] = name
		}
	}
	for _, holder := range theirs.Conntrack.Holders {
		byAddress[holder.Source] = holder.Pod
	}
	node.NamePods(&r.Snapshot, byUID)
	node.NameHolders(&r.Snapshot, func(source netip.Addr) string { return byAddress[source] })
	if theirs.Verdict != conntrack.Critical || r.Verdict == conntrack.Critical || r.Verdict == conntrack.Unknown {
		return
	}
	grave := slices.DeleteFunc(theirs.Findings, func(f conntrack.Finding) bool { return f.Severity != conntrack.Critical })
	for i := range grave {
		grave[i].Message = "The daemon reports: " + grave[i].Message
	}
	r.Verdict, r.Findings = conntrack.Critical, append(grave, r.Findings...)
}

var errNotJSON = errors.New("the answer is not the expected JSON")

// ask sends nothing unless something on this node listens at address.
func ask[T any](ctx context.Context, address netip.AddrPort, path string, answer *T) error {
	if err := checkListener(address); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address.String()+path, nil)
	if err != nil {
		return err
	}
	// The answer matters most when no ephemeral port is left.
	dialer, err := socket.NewDialer(socket.Options{})
	if err != nil {
		return err
	}
	defer dialer.Close()
	// A bare transport takes no proxy and follows no redirect, so nothing leaves the node.
	response, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer in %v", address, askTimeout)
	} else if err != nil {
		return fmt.Errorf("%s did not answer: %w", address, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusBadRequest, http.StatusUnauthorized:
		return fmt.Errorf("%s answered HTTP %d, as a daemon does that wants TLS or a password", address, response.StatusCode)
	default:
		return fmt.Errorf("%s answered HTTP %d", address, response.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(answer) != nil {
		return errNotJSON
	}
	return nil
}
