// Package istio is the vocabulary of Istio's probe protocol: the paths that
// rewritten probes ask for, and the variable that holds the original probes.
package istio

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	// ProbersVariable holds the original probes, on the sidecar.
	ProbersVariable = "ISTIO_KUBE_APP_PROBERS"
	// ProxyContainer is Istio's sidecar, and RelayContainer ours.
	ProxyContainer, RelayContainer = "istio-proxy", "nolinger-relay"
	// StatusPort is where the sidecar serves the rewritten probes.
	StatusPort = 15020
	// ReadyPort is where the sidecar's own probes ask.
	ReadyPort = 15021
	// maxProbers is the longest value with which Linux starts a program, given pages of 4 KiB.
	maxProbers = 128<<10 - len(ProbersVariable+"=\x00")
)

var pathPattern = regexp.MustCompile(`^/(app-health|app-lifecycle)/[^/]+/(livez|readyz|startupz|prestopz|poststartz)$`)

// IsHook reports whether a prober's path is that of a lifecycle hook.
func IsHook(path string) bool {
	return strings.HasSuffix(path, "/prestopz") || strings.HasSuffix(path, "/poststartz")
}

// A Prober is one original probe or hook. It has exactly one action. The order
// of the fields is that of the JSON that Istio writes.
type Prober struct {
	HTTPGet        *HTTPGet   `json:"httpGet,omitempty"`
	TCPSocket      *TCPSocket `json:"tcpSocket,omitempty"`
	GRPC           *GRPC      `json:"grpc,omitempty"`
	TimeoutSeconds int32      `json:"timeoutSeconds,omitempty"`
}

// HTTPGet is an HTTP action. The sidecar uses neither its host nor its headers.
type HTTPGet struct {
	Path    string   `json:"path,omitempty"`
	Port    Port     `json:"port"`
	Host    string   `json:"host,omitempty"`
	Scheme  string   `json:"scheme,omitempty"`
	Headers []Header `json:"httpHeaders,omitempty"`
}

// Header is a header that the kubelet still sends itself.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// TCPSocket is a TCP action.
type TCPSocket struct {
	Port Port   `json:"port"`
	Host string `json:"host,omitempty"`
}

// GRPC is a gRPC action.
type GRPC struct {
	Port    Port    `json:"port"`
	Service *string `json:"service"`
}

// Port is a port number. Its range is not checked.
type Port int32

var errPortType = errors.New("the port must be int type")

// UnmarshalJSON refuses names, and numbers in quotes.
func (p *Port) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*int32)(p)) != nil {
		return errPortType
	}
	return nil
}

// CheckLength refuses a value of [ProbersVariable] that no sidecar could be started with.
func CheckLength(text string) error {
	if len(text) > maxProbers {
		return fmt.Errorf("%s is longer than Linux's limit of 128 KiB for a variable", ProbersVariable)
	}
	return nil
}

// ParseProbers reads the value of [ProbersVariable]: probers by their paths.
func ParseProbers(text string) (map[string]Prober, error) {
	if err := CheckLength(text); err != nil {
		return nil, err
	}
	var entries map[string]json.RawMessage
	if strings.TrimSpace(text) != "" {
		if err := json.Unmarshal([]byte(text), &entries); err != nil {
			return nil, fmt.Errorf("%s is not a JSON object: %w", ProbersVariable, err)
		}
	}
	probers := make(map[string]Prober, len(entries))
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		if !pathPattern.MatchString(path) {
			return nil, fmt.Errorf("invalid prober path %q, it must match %s", path, pathPattern)
		}
		var p Prober
		err := json.Unmarshal(entries[path], &p)
		if err == nil && p.actions() != 1 {
			err = errors.New("it must have exactly one of httpGet, tcpSocket and grpc")
		}
		if err != nil {
			return nil, fmt.Errorf("invalid prober config for %s, %w", strings.Trim(fmt.Sprintf("%+q", path), `"`), err)
		}
		probers[path] = p
	}
	return probers, nil
}

func (p Prober) actions() (count int) {
	for _, given := range []bool{p.HTTPGet != nil, p.TCPSocket != nil, p.GRPC != nil} {
		if given {
			count++
		}
	}
	return count
}
