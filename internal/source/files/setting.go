package files

import (
	"os"
	"path/filepath"

	"github.com/nolinger/nolinger/internal/document"
)

// levelsUp is how far above a file its kustomization or chart is looked for.
const levelsUp = 3

// setting is what the files around one say of it.
type setting struct {
	// patch and resource are how a kustomization lists it, and kustomized is set if one lies beside it.
	patch, resource, kustomized bool
	// chart is set within a Helm chart.
	chart bool
}

func (s setting) mayBePatch(path string) bool {
	return !s.resource && (s.kustomized || patchName.MatchString(path))
}

// surroundings holds the kustomizations and charts near some files, by absolute path.
type surroundings struct {
	seen, charts, kustomized, patches, resources map[string]bool
}

func lookAround(entries []entry) surroundings {
	s := surroundings{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, e := range entries {
		if !e.isRegular() {
			continue
		}
		for _, dir := range above(absolute(e.path)) {
			if !s.seen[dir] {
				s.seen[dir] = true
				s.look(dir)
			}
		}
	}
	return s
}

func (s surroundings) of(e entry) setting {
	if !e.isRegular() {
		return setting{}
	}
	path := absolute(e.path)
	in := setting{patch: s.patches[path] && !s.resources[path], resource: s.resources[path], kustomized: s.kustomized[filepath.Dir(path)]}
	for _, dir := range above(path) {
		in.chart = in.chart || s.charts[dir]
	}
	return in
}

func (s surroundings) look(dir string) {
	if _, err := os.Stat(filepath.Join(dir, "Chart.yaml")); err == nil {
		s.charts[dir] = true
	}
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		e := entry{path: filepath.Join(dir, name)}
		if e.info, e.err = os.Stat(e.path); !e.isRegular() {
			continue
		}
		s.kustomized[dir] = true
		// One that cannot be read lists nothing, and its files are judged by what they hold.
		data, _ := read(e, Options{}, 1<<20)
		_ = document.Read(data, func(doc *document.Node) error {
			for key, paths := range map[string]map[string]bool{
				"resources": s.resources, "patches": s.patches, "patchesStrategicMerge": s.patches, "patchesJson6902": s.patches,
			} {
				_ = doc.Get(key).Each(func(item *document.Node) error {
					paths[filepath.Join(dir, item.Word()+item.Get("path").Word())] = true
					return nil
				})
			}
			return nil
		})
	}
}

func above(path string) (dirs [levelsUp + 1]string) {
	for i := range dirs {
		path = filepath.Dir(path)
		dirs[i] = path
	}
	return dirs
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// holdsDependencies reports whether a package manager fills the directory.
func holdsDependencies(dir string) bool {
	if name := filepath.Base(dir); name != "vendor" {
		return name == "node_modules"
	}
	for _, mark := range []string{"modules.txt", "autoload.php", "../go.mod", "../Gemfile", "../Cargo.toml", "../jsonnetfile.json"} {
		if _, err := os.Stat(filepath.Join(dir, mark)); err == nil {
			return true
		}
	}
	return false
}
