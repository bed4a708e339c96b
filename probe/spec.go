package probe

import (
	"net"
	"strconv"
	"time"
)

// Kind is the question that a probe answers, as in Kubernetes.
type Kind string

// The kinds of probe.
const (
	Readiness Kind = "readiness"
	Liveness  Kind = "liveness"
	Startup   Kind = "startup"
)

// Protocol is how a probe reaches its target. TLS is [Spec.TLS], not a protocol.
type Protocol string

// The protocols.
const (
	HTTP Protocol = "http"
	TCP  Protocol = "tcp"
	SYN  Protocol = "syn"
	GRPC Protocol = "grpc"
	Exec Protocol = "exec"
)

// CloseMode is how a probe ends its connection.
type CloseMode string

// The close modes.
const (
	// Abort completes the exchange and then resets the connection.
	Abort CloseMode = "abort"
	// Silent resets a TCP probe before the handshake's last ACK, so the application never sees it.
	Silent CloseMode = "silent"
	// Graceful closes with FIN, as the kubelet does.
	Graceful CloseMode = "graceful"
)

// Engine is what makes a probe's connections.
type Engine string

// The engines.
const (
	// Sockets are the kernel's.
	Sockets Engine = "socket"
	// Packets are written straight to the link, for as long as a kernel socket agrees with them.
	// They serve SYN, TCP and plain HTTP probes; any other uses sockets.
	Packets Engine = "packet"
)

// Spec describes one probe. Zero timing fields, thresholds, Kind and Close take
// their defaults in [Spec.WithDefaults].
type Spec struct {
	// Name is unique within a daemon. The default is [Spec.Target] with any query hidden.
	Name     string
	Kind     Kind
	Protocol Protocol

	// Host is an IP address without brackets, or a name. An empty host is never dialled.
	Host string
	Port uint16
	// TLS is nil for plaintext.
	TLS *TLS

	// Path is an HTTP probe's path and query, read as the kubelet reads httpGet.path.
	Path string
	// Headers are sent in order. Host, User-Agent and Accept replace the defaults.
	Headers []Header
	// H2C makes a plaintext HTTP probe speak HTTP/2 from the first byte.
	H2C bool
	// Expect is nil for the kubelet's judgement of an HTTP reply.
	Expect *Expect
	// Service is the name that a gRPC probe asks about.
	Service string
	// Command is an exec probe's program and arguments.
	Command []string

	Period           time.Duration
	Timeout          time.Duration
	InitialDelay     time.Duration
	SuccessThreshold int
	FailureThreshold int
	Close            CloseMode
	// Engine may be empty, for the daemon's choice.
	Engine Engine

	// Group ties probes together: liveness and readiness probes wait until the
	// startup probes of their group have passed. Empty means no group.
	Group string
	// Container is set for a probe that comes from a Kubernetes object.
	Container *Container
	// Status, if set, makes the probe follow its container's life as the kubelet's would.
	Status *ContainerStatus
	// Labels are shown with the probe, and have no effect on it.
	Labels map[string]string
	// Application is the target of the probe that a sidecar runs when this one asks it, if any.
	Application string
	// Caveat, if not empty, says why the result may mislead.
	Caveat string
	// Inactive, if not empty, says why the probe is listed but never run.
	Inactive string
}

// Header is one HTTP request header.
type Header struct {
	Name  string
	Value string
	// File, if set, holds the value instead. It is read for each run, so a token may rotate.
	File string
}

// Expect changes how an HTTP reply is judged.
type Expect struct {
	// Statuses are the final statuses that pass, in place of 200 to 399.
	Statuses []StatusRange
	// Body is a regular expression that the first 10 KiB of the body must match.
	Body string
	// FailOnBrokenBody makes a body that breaks off a failure instead of unknown.
	FailOnBrokenBody bool
}

// StatusRange is an inclusive range of HTTP statuses.
type StatusRange struct {
	Low, High int
}

// TLS holds a probe's TLS settings. The zero value verifies no certificate and
// offers none, as the kubelet does.
type TLS struct {
	// Verify checks the server's certificate, against CAFile or else the system's roots.
	Verify bool
	CAFile string
	// CertFile and KeyFile hold a client certificate. Changes to the files are picked up.
	CertFile, KeyFile string
	// ServerName is sent and verified in place of the host.
	ServerName string
}

// Container names the Kubernetes container that a probe belongs to.
type Container struct {
	Namespace string
	// Pod is the pod's name, or the name of the object that embeds the pod spec.
	Pod    string
	PodUID string
	Name   string
	// Secondary marks a probe of a pod address other than the first, which the kubelet never makes.
	Secondary bool
}

// Address is the probe's host and port, in the form that [net.Dial] takes.
func (s *Spec) Address() string {
	return net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port)))
}

// Rate is the runs a second that the probe's period asks for.
func (s *Spec) Rate() float64 { return float64(time.Second) / float64(s.Period) }
