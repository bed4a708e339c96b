// Package rewrite points a manifest's probes at the relay and adds the relay to
// its pods, as Istio's injector does for its own sidecar.
package rewrite

import (
	"bytes"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/nolinger/nolinger/internal/source/document"
)

// Options configure a rewrite.
type Options struct {
	// Image is the relay's.
	Image string
	// Warn is told of what is left as it is, or may not work.
	Warn func(line int, message string)
}

var separator = regexp.MustCompile(`(?m)^---([ \t]*(#.*)?(\n|$)|[ \t]+)`)

// Manifest returns data with its pods rewritten. A document that needs no change
// is kept byte for byte. Its errors are of type *document.Error.
func Manifest(data []byte, o Options) ([]byte, error) {
	// This holds the input to the limits on nesting and aliases.
	err := document.Read(data, func(*document.Node) error { return nil })
	if err == nil {
		data, err = document.CleanText(data)
	}
	if err != nil {
		return nil, err
	}
	var out []byte
	for line := 0; len(data) > 0; {
		end, next := len(data), len(data)
		if found := separator.FindIndex(data); found != nil {
			end, next = found[0], found[1]
		}
		rewritten, err := rewriter{o, line}.document(data[:end])
		if err != nil {
			return nil, err
		}
		if len(out) > 0 && out[len(out)-1] != '\n' && !bytes.Equal(rewritten, data[:end]) {
			out = append(bytes.TrimRight(out, " \t"), '\n') // it began on the line of its separator
		}
		out = append(append(out, rewritten...), data[end:next]...)
		line, data = line+bytes.Count(data[:next], []byte("\n")), data[next:]
	}
	return out, nil
}

// rewriter works on one document, which starts after linesBefore.
type rewriter struct {
	Options
	linesBefore int
}

func (r rewriter) errorf(at *yaml.Node, format string, args ...any) error {
	return document.Errorf(r.linesBefore+at.Line, format, args...)
}

func (r rewriter) document(source []byte) ([]byte, error) {
	if !bytes.Contains(source, []byte("ontainers")) {
		return source, nil
	}
	var parsed []yaml.Node
	if err := yaml.Load(source, &parsed, yaml.WithAllDocuments()); err != nil {
		return nil, document.At(r.linesBefore+1, err)
	} else if len(parsed) != 1 {
		return source, nil // only comments
	}
	root := expand(&parsed[0])
	changed, err := r.walk(root)
	if err != nil || !changed {
		return source, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(source), []byte("{")) {
		unflow(root)
	}
	return yaml.Dump(root, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(!indentedList.Match(source)))
}

// indentedList finds out how the author writes lists.
var indentedList = regexp.MustCompile(`(?m)^(  containers:\s*\n    - |      containers:\s*\n        - |          containers:\s*\n            - )`)

// walk finds pods by their shape, which covers lists and custom resources too.
func (r rewriter) walk(n *yaml.Node) (changed bool, err error) {
	if get(n, "spec", "containers").Kind == yaml.SequenceNode {
		return r.pod(get(n, "metadata", "annotations"), get(n, "spec"))
	}
	for child := range slices.Values(n.Content) {
		childChanged, err := r.walk(child)
		if err != nil {
			return false, err
		}
		changed = changed || childChanged
	}
	return changed, nil
}
