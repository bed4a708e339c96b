// Package native reads nolinger's own probe files, and probe URLs.
package native

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/document"
	"github.com/nolinger/nolinger/internal/source/manifest"
	"github.com/nolinger/nolinger/probe"
)

var fields = slices.Concat([]string{
	"name", "url", "kind", "period", "timeout", "initialDelay", "close", "headers", "host", "group", "labels",
}, manifest.ProbeFields)

// Read adds the probes of a document that has a "probes" list. A probe that
// names no host gets host. An error means that reading must stop.
func Read(doc *document.Node, host string, found *source.Findings) error {
	list, err := probeList(doc)
	if err != nil {
		return err
	}
	found.Grow(list.Value.Len())
	return list.Items(func(item document.Field) error {
		item.Key = "a probe"
		var e entry
		if err := item.Fields(fields, e.decode); err != nil {
			return found.Fail(item.Line, err)
		}
		spec, err := e.spec(item.Value, host)
		if err != nil {
			return found.Fail(item.Line, manifest.Locate(item, err))
		}
		if spec.Inactive != "" {
			found.Warn(document.Errorf(item.Line, "the probe will not run: %s", spec.Inactive))
		}
		if err := found.Keep(item.Line, len(spec.Labels)); err != nil {
			return err
		}
		return found.Add(spec, source.Origin{Line: item.Line, Named: e.name != ""})
	})
}

func probeList(doc *document.Node) (list document.Field, err error) {
	for _, f := range doc.Fields {
		switch {
		case f.Key == "probes" && list.Value != nil:
			return list, f.Errorf("already given at line %d", list.Line)
		case f.Key == "probes":
			list = f
		case !f.Value.Anchored && !strings.HasPrefix(f.Key, "x-"):
			return list, document.Errorf(f.Line, `unknown field %q; only "probes", anchors and names that begin with "x-" go at the top level`, f.Key)
		}
	}
	if list.Value == nil || list.Value.Kind == document.Null {
		return list, document.Errorf(list.Line, `probes: the list is missing; write "probes: []" to run none`)
	}
	return list, nil
}

// entry is one item of the list, as written.
type entry struct {
	name, host, group             string
	url                           probe.Spec
	kind                          probe.Kind
	closeMode                     probe.CloseMode
	period, timeout, initialDelay time.Duration
	headers                       []probe.Header
	labels                        map[string]string
	kubernetes                    corev1.Probe
}

func (e *entry) decode(f document.Field) (err error) {
	switch f.Key {
	case "name":
		e.name, err = f.Word()
	case "url":
		e.url, err = decodeURL(f)
	case "host":
		e.host, err = f.Word()
	case "group":
		e.group, err = f.Word()
	case "kind":
		e.kind, err = document.Enum(f, probe.Readiness, probe.Liveness, probe.Startup)
	case "close":
		e.closeMode, err = document.Enum(f, probe.Abort, probe.Silent, probe.Graceful)
	case "period":
		e.period, err = f.Duration(probe.MinPeriod)
	case "timeout":
		e.timeout, err = f.Duration(time.Nanosecond)
	case "initialDelay":
		e.initialDelay, err = f.Duration(0)
	case "headers":
		e.headers, err = decodeHeaders(f)
	case "labels":
		e.labels, err = f.Strings()
	default:
		err = manifest.DecodeField(&e.kubernetes, f)
	}
	return err
}

func decodeURL(f document.Field) (probe.Spec, error) {
	raw, err := f.Word()
	if err != nil {
		return probe.Spec{}, err
	}
	spec, err := ParseURL(raw)
	if err != nil {
		return spec, f.Errorf("%v", err)
	}
	return spec, nil
}

// decodeHeaders takes a map, or a list of "Name: value" or of name and value fields.
func decodeHeaders(f document.Field) ([]probe.Header, error) {
	var headers []probe.Header
	add := func(line int, name, value string) error {
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !httpguts.ValidHeaderFieldName(name) {
			return document.Errorf(line, "headers: %q is not a header name", name)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return document.Errorf(line, "headers: the value of %s holds a line break or control character", name)
		}
		headers = append(headers, probe.Header{Name: name, Value: value})
		return nil
	}
	addField := func(f document.Field) error {
		value, err := f.Word()
		return cmp.Or(err, add(f.Line, f.Key, value))
	}
	if f.Value.Kind != document.List {
		err := f.Fields(nil, addField)
		return headers, err
	}
	err := f.Items(func(item document.Field) error {
		if item.Value.Has("name") || len(item.Value.Fields) > 1 {
			h, err := manifest.DecodeHeader(item)
			return cmp.Or(err, add(item.Line, h.Name, h.Value))
		}
		if item.Value.Kind == document.Map {
			return item.Fields(nil, addField)
		}
		text, err := item.Word()
		name, value, ok := strings.Cut(text, ":")
		if !ok {
			return item.Errorf(`expected "Name: value"`)
		}
		return cmp.Or(err, add(item.Line, name, value))
	})
	return headers, err
}

var exclusive = [][2]string{
	{"period", "periodSeconds"}, {"timeout", "timeoutSeconds"}, {"initialDelay", "initialDelaySeconds"},
	{"url", "httpGet"}, {"url", "tcpSocket"}, {"url", "grpc"}, {"url", "exec"}, {"url", "host"}, {"exec", "host"},
}

func (e *entry) spec(n *document.Node, host string) (probe.Spec, error) {
	for _, pair := range exclusive {
		if a, b := n.Get(pair[0]), n.Get(pair[1]); a.Kind != document.Null && b.Kind != document.Null {
			return probe.Spec{}, document.Errorf(max(a.Line, b.Line), "give %s or %s, not both", pair[0], pair[1])
		}
	}
	spec, err := e.action()
	if err != nil {
		return spec, err
	}
	if len(e.headers) > 0 && spec.Protocol != probe.HTTP {
		return spec, document.Errorf(n.Get("headers").Line, "headers: only an HTTP probe sends them")
	}
	if spec.Protocol != probe.Exec {
		if spec.Host = manifest.Unbracket(cmp.Or(spec.Host, e.host, host)); spec.Host == "" {
			spec.Inactive = "no host; give one in the probe or with --host"
		} else if err := checkHost(spec.Host); err != nil {
			return spec, err
		}
	}
	spec.Name, spec.Group, spec.Labels, spec.Close = e.name, e.group, e.labels, e.closeMode
	spec.Headers = append(spec.Headers, e.headers...)
	spec.Period = cmp.Or(e.period, spec.Period)
	spec.Timeout = cmp.Or(e.timeout, spec.Timeout)
	spec.InitialDelay = cmp.Or(e.initialDelay, spec.InitialDelay)
	spec = spec.WithDefaults()
	return spec, spec.Validate()
}

// action gives a spec with the destination and the Kubernetes fields.
func (e *entry) action() (probe.Spec, error) {
	kind := cmp.Or(e.kind, probe.Readiness)
	if e.url.Protocol == "" {
		if manifest.Handlers(&e.kubernetes) == 0 {
			return probe.Spec{}, errors.New("a probe needs a url, or one of httpGet, tcpSocket, grpc and exec")
		}
		return manifest.Convert(&e.kubernetes, kind, nil)
	}
	spec, err := manifest.Timing(&e.kubernetes, kind)
	spec.Protocol, spec.Host, spec.Port, spec.TLS = e.url.Protocol, e.url.Host, e.url.Port, e.url.TLS
	spec.Path, spec.H2C, spec.Service = e.url.Path, e.url.H2C, e.url.Service
	return spec, err
}
