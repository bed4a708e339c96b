package files

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/smallfile"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/manifest"
)

// headSize is how much of a file is searched as text.
const headSize = 64 << 10

var (
	ownName   = regexp.MustCompile(`(^|[-._])(probes?|targets|nolinger)([-._]|$)`)
	patchName = regexp.MustCompile(`(?i)(^|[-._/])patch(es)?([-._/][^/]*)?(/[^/]*)?$`)
	// templateName is for a file in a directory of templates, or with the suffix of one.
	templateName = regexp.MustCompile(`(^|/)templates/|\.(j2|jinja2?|tpl|(go)?tmpl|template|erb)(\.\w+)?$`)
	action       = regexp.MustCompile(`(?m)^[^#\n]*(\{\{|\{%|<%)`)

	ownText = regexp.MustCompile(`(?m)^probes\s*:?\s*$|(^|[{,])\s*["']?(?i:probe?s?)["']?\s*:\s*(#.*\s+)*[-\[]|` +
		`^-\s+targets\s*:|\burl["']?\s*:\s*["']?(tcp|grpcs?)://`)
	objectText   = regexp.MustCompile(`(?m)^apiVersion\s*:|"apiVersion"\s*:`)
	probeText    = regexp.MustCompile(`(liveness|readiness|startup)Probe["']?\s*:`)
	workloadText = regexp.MustCompile(`\bkind["']?\s*:\s*["']?(Pod|Deployment|\w+Set|ReplicationController|(Cron)?Job)\b`)
	schemaText   = regexp.MustCompile(`\bkind["']?\s*:\s*["']?CustomResourceDefinition\b`)
	// preamble is what may come before the first word that marks one of our formats.
	preamble = regexp.MustCompile(`^(#.*|[-\[{\s"',]|version["']?\s*:[ "']*\d*)*`)
	// wrapping is what comes before JSON that was pasted from a page or given a comment.
	wrapping = regexp.MustCompile(`^(\s|//.*|(?s:/\*.*?\*/)|\x60{3}.*)*`)
	address  = regexp.MustCompile(`^((tcp|grpcs?)://|[\w.-]*[a-zA-Z.][\w.-]*:\d{2,5}$)`)
)

// recognise tells what a file is that is not a probe file. It gives nil for a
// probe file, sound or not. found is what the readers made of it.
func recognise(path string, data []byte, in setting, found *source.Findings) *foreign {
	head := smallfile.Decode(data[:min(len(data), headSize)])
	broken := len(found.Errors) > 0
	switch {
	case in.patch:
		return patch
	case in.chart && templateName.MatchString(path) && objectText.Match(head) && action.Match(head):
		return template // even if it parses, as its names and values are not the real ones
	case !broken && len(found.Probes) > 0 && !in.mayBePatch(path) && !bytes.Contains(head, []byte("$patch")):
		return nil
	}
	s, err := survey(path, data, in)
	switch {
	case err != nil && (!s.ours || s.object):
		return recogniseText(path, head, in)
	case s.documents == 0 && len(bytes.TrimSpace(preamble.ReplaceAll(head, nil))) == 0 && !ownName.MatchString(baseName(path)):
		return blank
	case s.directs, s.fragment && !s.whole && (in.mayBePatch(path) || broken && !slices.ContainsFunc(found.Errors, notOfAPatch)):
		return patch
	case !broken && s.documents == 1 && s.kind == kustomization:
		return kustomization
	case s.object && broken && templateName.MatchString(path) && action.Match(head):
		return template
	case !broken, s.ours, s.documents == 0, len(found.Probes) > 0, cutInItsOpening(head):
		return nil
	}
	if kind := cmp.Or(s.kind, byName(path)); kind != nil || ownName.MatchString(baseName(path)) {
		return kind
	}
	return unknown
}

func notOfAPatch(fault *document.Error) bool { return fault.Message != manifest.TakenForPatch }

// recogniseText is recognise for a file that cannot be parsed, or is too large to try.
func recogniseText(path string, head []byte, in setting) *foreign {
	named, templated := byName(path), action.Match(head)
	switch {
	case templated && (in.chart || templateName.MatchString(path)):
		return template
	case ownText.Match(head) && !objectText.Match(head), cutInItsOpening(head):
		return nil
	case named != nil:
		return named
	case schemaText.Match(head) && !workloadText.Match(head):
		return schema
	case templated && objectText.Match(head) && !probeText.Match(head) && !workloadText.Match(head):
		return template
	case opening.Match(head[len(wrapping.Find(head)):]), objectText.Match(head), ownName.MatchString(baseName(path)):
		return nil
	case bytes.HasPrefix(head[len(preamble.Find(head)):], []byte("x-")) && !bytes.Contains(head, []byte("services")):
		return nil // anchors, which go before the probes
	}
	return unparsed
}

// cutInItsOpening reports whether text ends before the word that would mark it as ours does.
func cutInItsOpening(text []byte) bool {
	rest := string(bytes.TrimRight(text[len(preamble.Find(text)):], "\"': \r\n"))
	return slices.ContainsFunc([]string{"probes", "version", "x-", "apiVersion", "kind", "targets", "labels"},
		func(word string) bool { return strings.HasPrefix(word, rest) })
}

// shapes is what the documents of a file look like.
type shapes struct {
	documents int
	// ours is set if any means to be in one of our formats, and object if that is Kubernetes'.
	ours, object bool
	// fragment is set if any is a workload that lacks what a whole one has, and whole if any is one that does not.
	fragment, whole bool
	// directs is set if any is a workload with a directive of a strategic merge patch.
	directs bool
	kind    *foreign
}

func survey(path string, data []byte, in setting) (s shapes, err error) {
	values := in.chart && !ownName.MatchString(baseName(path)) || valuesName.MatchString(baseName(path))
	err = document.Read(data, func(doc *document.Node) error {
		s.documents++
		kind := byShape(doc)
		object := kind != kustomization && meansObject(doc)
		s.object = s.object || object
		if manifest.IsWorkload(doc) {
			fragment := manifest.IsFragment(doc)
			s.fragment, s.whole, s.directs = s.fragment || fragment, s.whole || !fragment, s.directs || hasDirective(doc)
		}
		s.ours = s.ours || object || meansProbes(doc, values, kind != nil) || kind == nil && meansTargets(doc)
		if kind == nil && values {
			kind = chart
		}
		s.kind = cmp.Or(s.kind, kind)
		return nil
	})
	return s, err
}

func meansObject(doc *document.Node) bool {
	misspelt := func(key string) bool {
		return anyField(doc, func(f document.Field) bool { return document.Nearest(f.Key, []string{key}) != "" })
	}
	return misspelt("apiVersion") && (doc.Has("kind") || doc.Has("metadata") && doc.Has("spec")) ||
		doc.Has("kind") && hasAny(doc, "spec", "metadata") ||
		doc.Has("apiVersion") && hasOnly(doc, "apiVersion", "metadata", "items") ||
		hasOnly(doc, "kind") || firstItem(doc.Get("items")).Get("spec").Has("containers")
}

// meansProbes tells our own format, however mistaken, from others that have a
// "probes" field. values is set for what may be a chart's values, and known for another known kind.
func meansProbes(doc *document.Node, values, known bool) bool {
	var list *document.Field
	strays := false
	for i, f := range doc.Fields {
		switch {
		case f.Key == "probes", list == nil && document.Nearest(f.Key, []string{"probes"}) != "":
			strays, list = strays || list != nil, &doc.Fields[i]
		case f.Key != "version" && !strings.HasPrefix(f.Key, "x-") && !f.Value.Anchored:
			strays = true
		}
	}
	if list == nil {
		if known || values || doc.Kind != document.Map {
			return false
		}
		return !strays && len(doc.Fields) > 0 && doc.Open && (!doc.Has("version") || doc.Get("version").Word() == "1") ||
			isProbe(doc) || anyField(doc, func(f document.Field) bool { return anyItem(f.Value, isProbe) })
	}
	hasTarget := func(n *document.Node) bool { return hasAny(n, "url", "httpGet", "tcpSocket", "grpc", "exec") }
	switch value := list.Value; {
	case values && (strays || value.Kind == document.Map):
		return false
	case list.Key != "probes":
		// "roles" and "proxies" are as near to it as some slips are.
		return anyItem(value, isProbe) || !strays && (anyItem(value, hasTarget) || strings.HasPrefix(strings.ToLower(list.Key), "prob")) ||
			strings.HasPrefix(strings.ToLower(list.Key), "prob") && anyItem(value, hasTarget)
	case value.Kind == document.Map || value.Kind == document.Scalar:
		return !strays || value.Has("url") || anyValueHas(value, "url") ||
			anyField(value, func(f document.Field) bool { return strings.Contains(f.Value.Word(), "://") })
	}
	return true
}

// isProbe reports whether n can hardly be anything but an item of our "probes" list.
func isProbe(n *document.Node) bool {
	return n.Has("url") && (address.MatchString(n.Get("url").Word()) && hasOnly(n, "name", "url", "timeout", "labels", "kind") ||
		hasAny(n, "period", "expect", "initialDelay", "failureThreshold")) || n.Has("name") && hasAny(n, "httpGet", "tcpSocket")
}

// meansTargets reports whether doc is a target list, or an attempt at one.
func meansTargets(doc *document.Node) bool {
	isGroup := func(n *document.Node) bool {
		return hasOnly(n, "labels", "targets") && n.Get("labels").Kind != document.List || anyField(n, func(f document.Field) bool {
			return document.Nearest(f.Key, []string{"targets"}) != "" && f.Value.Kind != document.Map && firstItem(f.Value).Kind != document.Map &&
				(len(n.Fields) == 1 || n.Has("labels") || strings.EqualFold(f.Key, "targets") || address.MatchString(firstItem(f.Value).Word()))
		})
	}
	if doc.Kind == document.Map {
		return hasOnly(doc, "targets", "labels") && doc.Get("targets").Kind == document.List && isGroup(doc)
	}
	return anyItem(doc, func(n *document.Node) bool {
		return isGroup(n) || isProbe(n) || hasOnly(n, "url") || address.MatchString(n.Word())
	})
}
