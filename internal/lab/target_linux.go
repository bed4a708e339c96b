package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"

	"github.com/nolinger/nolinger/internal/lab/target"
)

// listeners is the target's order. It answers with their ports.
type listeners struct {
	Address netip.Addr
	Count   int
}

func (l *Lab) startTarget(ctx context.Context, isolation Isolation, order listeners) (ports []uint16, err error) {
	if l.target, err = Start(ctx, Target, isolation); err != nil {
		return nil, err
	}
	return Ask[[]uint16](l.target, order)
}

// ServeTarget is the whole life of a target process.
func ServeTarget(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	ctx, order, err := Receive[listeners](ctx, stdin)
	if err != nil {
		return err
	}
	if !order.Address.Is4() {
		return fmt.Errorf("the target needs an IPv4 address, not %s", order.Address)
	}
	server, err := target.New()
	if err != nil {
		return err
	}
	var ports []uint16
	for range order.Count {
		port, err := server.Listen(order.Address)
		if err != nil {
			return err
		}
		ports = append(ports, port)
	}
	if err := json.NewEncoder(stdout).Encode(ports); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
