package files

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
)

// judge parses a file, and sets aside one that is not a probe file. Only a
// directory's file that never was one is passed over: any other is reported.
func (f *file) judge(data []byte, o Options, elsewhere source.Usage) (found source.Findings, good bool) {
	found, good = parse(data, f.directory(), o, elsewhere)
	kind := recognise(f.path, data, f.setting, &found)
	if f.passed = nil; kind != nil && f.mayPassOver() {
		if f.passed = kind; kind != blank {
			return source.Findings{}, false
		}
	}
	if kind == nil || kind.next == "" {
		f.wasOurs = f.wasOurs || good || len(found.Probes) > 0
		return found, good
	}
	what := []*document.Error{document.Errorf(0, "%v", kind)}
	if good && len(f.probes) == 0 {
		return source.Findings{Warnings: what}, false
	}
	return source.Findings{Errors: what}, false
}

func (f *file) mayPassOver() bool { return f.root != "" && !f.wasOurs }

// passOverLarge passes over a file that is too large to read, unless its head looks like ours.
func (f *file) passOverLarge() bool {
	if !f.mayPassOver() {
		return false
	}
	head := readHead(f.path, headSize)
	if f.passed = recogniseText(f.path, head, f.setting); f.passed != nil {
		f.problems, f.size = nil, 0
	}
	return f.passed != nil
}

// passedOver gives one warning for each directory that was given and has files
// to pass over, and the files that it covers. An empty file is among them only
// in the company of others: among probe files, it is one that is half written.
func passedOver(files []*file) (warnings []Problem, covered map[*file]bool) {
	var roots []string
	passed, hasProbes := map[string][]*file{}, map[string]bool{}
	for _, f := range files {
		hasProbes[f.root] = hasProbes[f.root] || len(f.probes) > 0
		if f.passed == nil {
			continue
		}
		if passed[f.root] == nil {
			roots = append(roots, f.root)
		}
		passed[f.root] = append(passed[f.root], f)
	}
	covered = map[*file]bool{}
	for _, root := range roots {
		if !slices.ContainsFunc(passed[root], func(f *file) bool { return f.passed != blank }) {
			continue
		}
		for _, f := range passed[root] {
			covered[f] = true
		}
		message := describe(root, passed[root])
		if !hasProbes[root] {
			message = "no probes were found here; " + message
		}
		warnings = append(warnings, Problem{File: root, Message: message, Warning: true, Harmless: true})
	}
	return warnings, covered
}

// describe names the first file of each kind.
func describe(root string, files []*file) string {
	var firsts []*file
	counts := map[*foreign]int{}
	for _, f := range files {
		if counts[f.passed]++; counts[f.passed] == 1 {
			firsts = append(firsts, f)
		}
	}
	parts := make([]string, len(firsts))
	for i, f := range firsts {
		name, err := filepath.Rel(root, f.path)
		if err != nil {
			name = f.path
		}
		if more := counts[f.passed] - 1; more > 0 {
			name += fmt.Sprintf(" and %d more", more)
		}
		parts[i] = name + " (" + f.passed.name + ")"
	}
	message := fmt.Sprintf("passed over %d files that are not probe files: ", len(files))
	if len(files) == 1 {
		message = "passed over what is not a probe file: "
	}
	message += strings.Join(parts, ", ")
	if counts[patch]+counts[kustomization] > 0 {
		message += "; to apply patches, pipe kustomize build to -f -"
	}
	if counts[chart] > 0 {
		message += "; for a chart's probes, pipe helm template to -f -"
	}
	return message
}

// refuseIfAllPassedOver makes errors of the warnings that cover all files, so
// that a daemon which was given only the wrong files does not turn ready.
func refuseIfAllPassedOver(files []*file, problems []Problem) {
	if slices.ContainsFunc(files, func(f *file) bool { return f.passed == nil }) {
		return
	}
	for i, p := range problems {
		if slices.ContainsFunc(files, func(f *file) bool { return f.root == p.File }) {
			problems[i].Warning, problems[i].Harmless = false, false
		}
	}
}
