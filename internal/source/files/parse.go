package files

import (
	"bytes"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/filesd"
	"github.com/nolinger/nolinger/internal/source/manifest"
	"github.com/nolinger/nolinger/internal/source/native"
	"github.com/nolinger/nolinger/internal/source/pods"
	"github.com/nolinger/nolinger/probe"
)

// parse reads one file of any format, and reports whether it is whole and free of errors.
// Relative paths in it start from dir.
func parse(data []byte, dir string, o Options, elsewhere source.Usage) (found source.Findings, good bool) {
	found.Elsewhere = elsewhere
	documents, own := 0, native.NewReader(dir, o.Host, &found)
	err := document.Read(data, func(doc *document.Node) error {
		documents++
		return readDocument(doc, own, o, &found)
	})
	const empty = `the file is empty; write "probes: []" to run none`
	switch {
	case err != nil:
		// How much was read before such an error is a matter of chance.
		return source.Findings{Errors: append(found.Errors, document.At(0, err)), Provisional: found.Provisional}, false
	case string(bytes.TrimSpace(data)) == "null":
		return found, true // a file_sd list of no groups, as a Go program writes it
	case documents == 0 && bytes.Contains(data, []byte("#")):
		found.Warn(document.Errorf(1, empty))
	case documents == 0:
		found.Errors = append(found.Errors, document.Errorf(1, empty))
	}
	dropRepeatedNames(&found)
	if len(found.Errors) > 0 {
		// Room was made for the broken probes too.
		found.Probes, found.Origins = append([]probe.Spec(nil), found.Probes...), append([]source.Origin(nil), found.Origins...)
	}
	return found, documents > 0 && len(found.Errors) == 0
}

func readDocument(doc *document.Node, own *native.Reader, o Options, found *source.Findings) error {
	switch {
	case doc.Has("probes"):
		return own.Read(doc)
	case manifest.Is(doc):
		return manifest.Read(doc, manifest.Options{Host: o.Host, AllAddresses: o.AllAddresses, Placement: o.Placement, CheckDeclared: checkDeclared}, found)
	case doc.Kind == document.List:
		return filesd.Read(doc, o.exporter, found)
	}
	for _, f := range doc.Fields {
		if meant := document.Nearest(f.Key, []string{"probes", "apiVersion"}); meant != "" {
			return document.Errorf(f.Line, "unknown field %q; did you mean %q?", f.Key, meant)
		}
	}
	return found.Fail(doc.Line, errors.New(`expected a "probes" list, a Kubernetes object or a Prometheus file_sd list`))
}

func checkDeclared(pod *corev1.Pod, text string) error {
	specs, err := pods.DeclaredSpecs(pod, text)
	for i, spec := range specs {
		if spec.Caveat != "" {
			return fmt.Errorf("%s: probe %d: %s", pods.ProbesAnnotation, i+1, spec.Caveat)
		}
	}
	return err
}

func dropRepeatedNames(found *source.Findings) {
	lines, kept := map[string]int{}, 0
	for i, origin := range found.Origins {
		if name := found.Probes[i].Name; origin.Named {
			if line, repeated := lines[name]; repeated {
				// Past the limit the file is known to be broken, and needs no more errors.
				_ = found.Fail(origin.Line, document.Errorf(origin.Line, "duplicate name %q, first used at line %d", name, line))
				continue
			}
			lines[name] = origin.Line
		}
		found.Probes[kept], found.Origins[kept] = found.Probes[i], origin
		kept++
	}
	found.Probes, found.Origins = found.Probes[:kept], found.Origins[:kept]
}
