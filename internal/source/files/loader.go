package files

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/document"
	"github.com/nolinger/nolinger/probe"
)

// clockGrain covers the coarsest file times. A file younger than this could change and keep its time.
const clockGrain = 2 * time.Second

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB; split it up", document.MaxFileSize>>20)

// file is what is known of one path.
type file struct {
	path string
	// probes and origins are from the last good version, if there was one.
	probes   []probe.Spec
	origins  []source.Origin
	problems []Problem
	// round is when probes last changed.
	round int
	sum   [sha256.Size]byte
	// settled is the file's state when it was read, if any later change must show in it.
	settled fs.FileInfo
	// provisional is set while a file that this one refers to is missing or bad. It is then parsed in every round.
	provisional bool
	// stream is set for standard input or a pipe, which can be read only once.
	stream bool
}

// loader remembers files from one round of reading to the next.
type loader struct {
	options Options
	files   []*file
	round   int
}

// refresh brings the files up to date, and reports whether anything changed.
func (l *loader) refresh(entries []entry) (changed bool) {
	l.round++
	before := l.files
	known := make(map[string]*file, len(before))
	for _, f := range before {
		known[f.path] = f
	}
	l.files = nil
	probes := 0
	for _, e := range entries {
		f := known[e.path]
		if f == nil && e.doubtful && !opensLikeOurs(e.path) {
			continue
		}
		if f == nil {
			f = &file{path: e.path}
		}
		changed = l.update(f, e, source.MaxProbes-probes) || changed
		probes += len(f.probes)
		l.files = append(l.files, f)
		if e.err != nil && !errors.Is(e.err, fs.ErrNotExist) {
			l.files = append(l.files, below(before, e.path)...)
		}
	}
	return changed || !slices.Equal(before, l.files)
}

// below picks the files of a directory, which are kept while it cannot be read.
func below(files []*file, directory string) []*file {
	prefix := strings.TrimSuffix(directory, "/") + "/"
	return slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return !strings.HasPrefix(f.path, prefix) })
}

// distrust makes the next round compare contents, whatever sizes and times say.
func (l *loader) distrust() {
	for _, f := range l.files {
		f.settled = nil
	}
}

// update reads a file that may have changed. It may hold up to room probes.
func (l *loader) update(f *file, e entry, room int) (changed bool) {
	if f.stream || e.err == nil && !f.provisional && sameState(f.settled, e.info) {
		return false
	}
	if e.err != nil {
		return f.fail(e.err)
	}
	f.settled, f.stream = nil, e.info == nil || !e.info.Mode().IsRegular()
	old := !f.stream && time.Since(e.info.ModTime()) > clockGrain
	data, err := l.read(e)
	if err != nil {
		return f.fail(err)
	}
	if old {
		f.settled = e.info
	}
	sum := sha256.Sum256(data)
	same, before := sum == f.sum, f.problems
	if same && !f.provisional {
		return false
	}
	found, good := parse(data, f.directory(), l.options)
	f.sum, f.provisional = sum, found.Provisional
	if len(found.Probes) > room {
		return f.fail(fmt.Errorf("with this file there are more than %d probes, which is the limit", source.MaxProbes))
	}
	f.report(found)
	if same && slices.Equal(before, f.problems) {
		return false
	}
	// With nothing to fall back on, the valid probes of a broken file are better than none.
	if good || len(f.probes) == 0 {
		f.probes, f.origins, f.round = found.Probes, found.Origins, l.round
	}
	return true
}

// directory is where the file's relative paths start. Links stay unresolved,
// as those of a ConfigMap volume lead to a directory that each update deletes.
func (f *file) directory() string {
	if f.stream {
		return "."
	}
	return filepath.Dir(f.path)
}

func sameState(a, b fs.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (l *loader) read(e entry) ([]byte, error) {
	if e.path == stdinPath {
		if l.options.Stdin == nil {
			return nil, errors.New("there is no standard input")
		}
		return readBounded(l.options.Stdin, 0)
	}
	if e.info.Size() > document.MaxFileSize {
		return nil, errTooLarge
	}
	f, err := os.Open(e.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readBounded(f, e.info.Size())
}

func readBounded(r io.Reader, expected int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r, document.MaxFileSize+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > document.MaxFileSize {
		return nil, errTooLarge
	}
	return buffer.Bytes(), nil
}

// fail records that the file cannot be used. Only one that is gone loses its probes.
func (f *file) fail(err error) (changed bool) {
	if errors.Is(err, fs.ErrNotExist) {
		f.probes, f.origins = nil, nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	problems := []Problem{{File: f.path, Message: err.Error()}}
	changed = !slices.Equal(f.problems, problems)
	f.problems, f.sum, f.settled = problems, [sha256.Size]byte{}, nil
	return changed
}

func (f *file) report(found source.Findings) {
	f.problems = nil
	for i, fault := range slices.Concat(found.Errors, found.Warnings) {
		f.problems = append(f.problems, Problem{File: f.path, Line: fault.Line, Message: fault.Message, Warning: i >= len(found.Errors)})
	}
	slices.SortStableFunc(f.problems, func(a, b Problem) int { return a.Line - b.Line })
}
