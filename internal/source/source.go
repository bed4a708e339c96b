// Package source holds what the readers of the probe file formats share. Each
// format has a package below it; package files ties them together.
package source

import (
	"slices"

	"github.com/nolinger/nolinger/internal/source/document"
	"github.com/nolinger/nolinger/probe"
)

const (
	// MaxProbes bounds one file, and also all files together.
	MaxProbes = 250_000
	// MaxProblems is how many errors end the reading of a file, and how many warnings are kept.
	MaxProblems = 100
	// maxExtras bounds the labels, headers and command arguments of one file.
	maxExtras = 1_000_000
)

// Origin says where in its file a probe was defined.
type Origin struct {
	Line int
	// Named is set if the author chose the name, which may then not be changed to make it unique.
	Named bool
}

// Findings collects what one file holds.
type Findings struct {
	Probes []probe.Spec
	// Origins runs parallel to Probes.
	Origins  []Origin
	Errors   []*document.Error
	Warnings []*document.Error
	// Provisional is set if an error lies in a file that this one refers to, and so may go away by itself.
	Provisional bool
	extras      int
}

// Grow makes room for n more probes, which spares a long list repeated copying.
func (f *Findings) Grow(n int) {
	n = min(n, MaxProbes-len(f.Probes))
	f.Probes, f.Origins = slices.Grow(f.Probes, n), slices.Grow(f.Origins, n)
}

// Add records a probe. An error means that reading must stop.
func (f *Findings) Add(spec probe.Spec, origin Origin) error {
	if len(f.Probes) >= MaxProbes {
		return document.Errorf(origin.Line, "more than %d probes, which is the limit", MaxProbes)
	}
	f.Probes, f.Origins = append(f.Probes, spec), append(f.Origins, origin)
	extras := len(spec.Headers)
	if spec.Expect != nil {
		extras += len(spec.Expect.Statuses)
	}
	for _, argument := range spec.Command {
		extras += 1 + len(argument)/64 // variables can make it far longer than it was written
	}
	return f.Keep(origin.Line, extras)
}

// Keep counts n more labels or the like against the file's limit. Add leaves
// labels to its caller, since probes may share them. An error means that reading must stop.
func (f *Findings) Keep(line, n int) error {
	if f.extras += n; f.extras > maxExtras {
		return document.Errorf(line, "more than %d labels, headers and arguments, which is the limit", maxExtras)
	}
	return nil
}

// Fail records an error, at the given line unless it has its own. It returns
// an error only when reading must stop.
func (f *Findings) Fail(line int, err error) error {
	located := document.At(line, err)
	if len(f.Errors) >= MaxProblems {
		return document.Errorf(located.Line, "more than %d errors; the rest of the file was not read", MaxProblems)
	}
	f.Errors = append(f.Errors, located)
	return nil
}

// Warn records something that is allowed but may not be what the author meant.
func (f *Findings) Warn(warning *document.Error) {
	if len(f.Warnings) < MaxProblems {
		f.Warnings = append(f.Warnings, warning)
	}
}
