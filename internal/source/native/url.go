package native

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/probe"
)

var schemes = []string{"http", "https", "h2c", "tcp", "tls", "syn", "grpc", "grpcs"}

var errPassword = errors.New("a URL cannot hold a user or password; send an Authorization header")

// ParseURL reads a probe's destination. The spec has no name or defaults yet,
// so that the caller can set more fields before [probe.Spec.WithDefaults].
// Errors do not repeat the URL, which may hold a secret.
func ParseURL(raw string) (probe.Spec, error) {
	spec, err := parseURL(raw)
	if err != nil && strings.Contains(raw, "@") {
		// A password with a /, ? or # in it is taken for a port or a path, which err may quote.
		return probe.Spec{}, errPassword
	}
	return spec, err
}

// WarnOfPassword warns of a URL that parses, but may do so only because its password begins like a port.
func WarnOfPassword(f document.Field, found *source.Findings) {
	raw := f.Value.Word()
	if at := strings.LastIndexByte(raw, '@'); at > 0 && raw[at-1] != '/' {
		found.Warn(f.Errorf("the @ comes after the address, so it marks no password; send one in an Authorization header, or write the @ as %%40"))
	}
}

func parseURL(raw string) (probe.Spec, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(raw), "://")
	if !ok || strings.ContainsAny(scheme, "/?#") {
		return probe.Spec{}, errors.New("the URL has no scheme; begin it with one such as http:// or tcp://")
	}
	spec, err := fromScheme(strings.ToLower(scheme))
	if err != nil {
		return probe.Spec{}, err
	}
	// The path stays as written: the kubelet takes even one that does not parse.
	rest, _, _ = strings.Cut(rest, "#")
	authority, path := rest, ""
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		authority, path = rest[:i], strings.TrimPrefix(rest[i:], "/")
	}
	if err := setAddress(&spec, authority); err != nil {
		return probe.Spec{}, err
	}
	switch {
	case spec.Protocol == probe.HTTP:
		spec.Path = "/" + path
		if strings.HasPrefix(path, "/") {
			// As a spec's path, //a/b would mean the host a and the path /b.
			return probe.Spec{}, errors.New("the path begins with two slashes; remove one")
		}
	case spec.Protocol == probe.GRPC && !strings.Contains(path, "?"):
		if spec.Service, err = url.PathUnescape(path); err != nil {
			return probe.Spec{}, fmt.Errorf("gRPC service: %w", err)
		}
	case strings.Contains(path, "?"):
		return probe.Spec{}, fmt.Errorf("a %s URL cannot end in a query", scheme)
	case path != "":
		return probe.Spec{}, fmt.Errorf("a %s URL cannot end in a path", scheme)
	}
	return spec, nil
}

func fromScheme(scheme string) (probe.Spec, error) {
	switch scheme {
	case "http":
		return probe.Spec{Protocol: probe.HTTP, Port: 80}, nil
	case "https":
		return probe.Spec{Protocol: probe.HTTP, Port: 443, TLS: &probe.TLS{}}, nil
	case "h2c":
		return probe.Spec{Protocol: probe.HTTP, Port: 80, H2C: true}, nil
	case "tcp", "syn", "grpc":
		return probe.Spec{Protocol: probe.Protocol(scheme)}, nil
	case "tls":
		return probe.Spec{Protocol: probe.TCP, TLS: &probe.TLS{}}, nil
	case "grpcs":
		return probe.Spec{Protocol: probe.GRPC, TLS: &probe.TLS{}}, nil
	}
	return probe.Spec{}, fmt.Errorf("unknown scheme %q; %s", scheme, document.Hint(scheme, schemes))
}

func setAddress(spec *probe.Spec, authority string) error {
	if strings.Contains(authority, "@") {
		return errPassword
	}
	if strings.Count(authority, ":") > 1 && !strings.HasPrefix(authority, "[") {
		return errors.New("an IPv6 address goes in brackets, as in [::1]:8080")
	}
	u, err := url.Parse("//" + authority)
	if err != nil {
		return errors.New("the address has an invalid port or host; write it as host:8080, with a port from 1 to 65535")
	}
	if spec.Host = u.Hostname(); spec.Host == "" {
		return errors.New("the URL has no host")
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return fmt.Errorf("port %s is not from 1 to 65535", u.Port())
		}
		spec.Port = uint16(port)
	}
	if spec.Port == 0 {
		scheme, _, _ := strings.Cut(spec.Target(), ":")
		return fmt.Errorf("a %s URL needs a port", scheme)
	}
	return checkHost(spec.Host)
}

// checkHost catches what can be neither an address nor a name.
func checkHost(host string) error {
	// A zone is an interface's name, though netip takes any bytes for one.
	if addr, err := netip.ParseAddr(host); err == nil && !strings.ContainsFunc(addr.Zone(), func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil
	}
	if len(host) > 254 || !utf8.ValidString(host) || strings.ContainsAny(host, " \t\n:/,;'\"<>$(){}[]*") || strings.Trim(host, "0123456789.") == "" {
		if strings.ContainsAny(host, "@?") {
			return errors.New("the host is neither an IP address nor a host name, but part of a URL")
		}
		return fmt.Errorf("%q is neither an IP address nor a host name", host)
	}
	return nil
}
