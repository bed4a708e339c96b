// Package rewrite points a manifest's probes at the relay and adds the relay to
// its pods, as Istio's injector does for its own sidecar.
package rewrite

import (
	"bytes"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/nolinger/nolinger/internal/document"
)

// Options configure a rewrite.
type Options struct {
	// Image is the relay's.
	Image string
	// Warn is told of what is left as it is, or may not work.
	Warn func(line int, message string)
}

const (
	// maxValues bounds a document as it is printed: with its aliases written out, and its relays.
	maxValues = 200_000
	// relayValues is about what a pod gains.
	relayValues = 100
	// maxPods bounds the time that a file takes.
	maxPods = 10_000
)

var separator = regexp.MustCompile(`(?m)^---([ \t]*(#.*)?(\n|$)|[ \t]+)`)

// Manifest returns data with its pods rewritten. A document that needs no change
// is kept byte for byte. Its errors are of type *document.Error.
func Manifest(data []byte, o Options) ([]byte, error) {
	// This holds the input to the limits on size, nesting and aliases.
	err := document.ReadWhole(data, func(*document.Node) error { return nil })
	if err == nil {
		data, err = document.CleanText(data)
	}
	if err != nil {
		return nil, err
	}
	var out []byte
	pods := 0
	for line := 0; len(data) > 0; {
		end, next := len(data), len(data)
		if found := separator.FindIndex(data); found != nil {
			end, next = found[0], found[1]
		}
		rewritten, err := rewriter{Options: o, linesBefore: line, pods: &pods}.values(data[:end], document.MaxFileSize-len(out))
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
	// printed counts the document's values against maxValues.
	printed *int
	// pods counts those of the whole file.
	pods *int
}

func (r rewriter) errorf(at *yaml.Node, format string, args ...any) error {
	return document.Errorf(r.linesBefore+at.Line, format, args...)
}

// values rewrites what stands between two separators, into at most room bytes.
// That is one document, or JSON values in a row, which need separators once any has become YAML.
func (r rewriter) values(source []byte, room int) ([]byte, error) {
	var all [][]byte
	changed := false
	for value := range document.JSONValues(source) {
		r.printed = new(0)
		rewritten, err := r.document(value, room)
		if err != nil {
			return nil, err
		}
		changed = changed || !bytes.Equal(rewritten, value)
		all, room = append(all, rewritten), room-len(rewritten)
		r.linesBefore += bytes.Count(value, []byte("\n"))
	}
	if !changed {
		return source, nil
	}
	for i, value := range all[:len(all)-1] {
		all[i] = bytes.TrimSuffix(value, []byte("\n"))
	}
	return bytes.Join(all, []byte("\n---\n")), nil
}

// spend counts values against maxValues.
func (r rewriter) spend(at *yaml.Node, values int) error {
	if *r.printed += values; *r.printed > maxValues {
		return r.errorf(at, "with its aliases written out and its relays, the document has more than %d values, which is the limit; split it up", maxValues)
	}
	return nil
}

func (r rewriter) document(source []byte, room int) ([]byte, error) {
	if !bytes.Contains(source, []byte("ontainers")) {
		return source, nil
	}
	var parsed []yaml.Node
	if err := yaml.Load(source, &parsed, yaml.WithAllDocuments()); err != nil {
		return nil, document.At(r.linesBefore+1, err)
	} else if len(parsed) != 1 {
		return source, nil // only comments
	}
	if err := r.spend(&parsed[0], expandedSize(&parsed[0])); err != nil {
		return nil, err
	}
	root := expand(&parsed[0])
	changed, err := r.walk(root)
	if err != nil || !changed {
		return source, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(source), []byte("{")) {
		unflow(root)
	}
	out := boundedBuffer{room: room}
	dumper, err := yaml.NewDumper(&out, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(!indentedList.Match(source)))
	if err == nil {
		err = dumper.Dump(root)
	}
	if err == nil {
		err = dumper.Close()
	}
	if out.room < 0 {
		return nil, r.errorf(root, "the result is larger than the limit of %d MiB; split the file up", document.MaxFileSize>>20)
	} else if err != nil {
		return nil, document.At(r.linesBefore+1, err)
	}
	return out.data, nil
}

// boundedBuffer refuses writes past its room: aliases and indentation can make a short document very long.
type boundedBuffer struct {
	data []byte
	room int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.room -= len(p); b.room < 0 {
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// indentedList finds out how the author writes lists.
var indentedList = regexp.MustCompile(`(?m)^(  containers:\s*\n    - |      containers:\s*\n        - |          containers:\s*\n            - )`)

// walk finds pods by their shape, which covers lists and custom resources too.
func (r rewriter) walk(n *yaml.Node) (changed bool, err error) {
	if get(n, "spec", "containers").Kind == yaml.SequenceNode {
		if *r.pods++; *r.pods > maxPods {
			return false, r.errorf(n, "more than %d pods, which is the limit; split the file up", maxPods)
		}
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
