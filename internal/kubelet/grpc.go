package kubelet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/nolinger/nolinger/probe"
)

func (p *Prober) callHealth(ctx context.Context, address string, spec *probe.Spec) Verdict {
	security := insecure.NewCredentials()
	if spec.TLS != nil {
		security = credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return p.dialer.DialContext(ctx, "tcp", address)
	}
	//nolint:staticcheck // The kubelet's dial is this deprecated, blocking one.
	conn, err := grpc.DialContext(ctx, address, grpc.WithBlock(),
		grpc.WithUserAgent(userAgent), grpc.WithTransportCredentials(security), grpc.WithContextDialer(dial))
	if errors.Is(err, context.DeadlineExceeded) {
		return failure("timeout: failed to connect service %q within %v: %v", address, spec.Timeout, err)
	} else if err != nil {
		return failure("error: failed to connect service at %q: %v", address, err)
	}
	defer conn.Close()
	reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: spec.Service})
	switch {
	case status.Code(err) == codes.Unimplemented:
		return failure("error: this server does not implement the grpc health protocol (grpc.health.v1.Health): %s", status.Convert(err).Message())
	case status.Code(err) == codes.DeadlineExceeded:
		return failure("timeout: health rpc did not complete within %v", spec.Timeout)
	case err != nil:
		return failure("error: health rpc probe failed: %v", err)
	case reply.GetStatus() != health.HealthCheckResponse_SERVING:
		return failure("service unhealthy (responded with %q)", reply.GetStatus())
	}
	return Verdict{probe.Success, "service healthy"}
}

func failure(format string, args ...any) Verdict {
	return Verdict{probe.Failure, fmt.Sprintf(format, args...)}
}
