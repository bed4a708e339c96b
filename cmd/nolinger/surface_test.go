package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "write surface.txt")

// TestSurfaceIsAsRecorded holds all that programs may rely on to surface.txt, so
// that a break fails here and an addition is a visible choice.
func TestSurfaceIsAsRecorded(t *testing.T) {
	const path, jsonField = "../../surface.txt", "`json:\"(\\w+)"
	current := slices.Concat(
		commandSurface(),
		goSurface(t, "bench", "bpf", "conntrack", "daemon", "probe", "socket"),
		matches(t, "route", `"GET (/[^"]*)"`, sources("internal/api", "internal/page")...),
		matches(t, "json api", jsonField, sources("internal/api")...),
		matches(t, "json shield", jsonField, sources("internal/shield")...),
		matches(t, "json shield word", `(?:Mode|Outcome) += "(\w+)"`, sources("internal/shield")...),
		matches(t, "json commands", jsonField, sources("cmd/nolinger", "internal/doctor", "internal/source", "internal/source/files")...),
		matches(t, "json result", jsonField, sources("probe")...),
		matches(t, "kubernetes", `"(nolinger\.[a-z]+/[\w-]+)"`, sources("internal/kube/*", "internal/source/*")...),
		matches(t, "metric", "(?m)^\\| `(\\w+` \\| \\w+ \\|[^|]*)\\|", "../../docs/metrics.md"),
		matches(t, "kubernetes reason", `(?:reason\w+ += |EventType\w+, )"(\w+)"`, sources("internal/kube/*")...),
		chartSurface(t),
	)
	slices.Sort(current)
	current = slices.Compact(current)
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	recorded := strings.Split(strings.TrimSpace(read(t, path)), "\n")
	for _, line := range recorded {
		if !slices.Contains(current, line) {
			t.Errorf("gone or changed, which breaks users: %s", line)
		}
	}
	for _, line := range current {
		if !slices.Contains(recorded, line) {
			t.Errorf("new; if it is meant as a promise, run this test with -update: %s", line)
		}
	}
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// sources lists the Go files of folders, less their tests.
func sources(folders ...string) (paths []string) {
	for _, folder := range folders {
		found, _ := filepath.Glob("../../" + folder + "/*.go")
		paths = append(paths, found...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") })
}

func commandSurface() (lines []string) {
	for _, command := range newRootCommand().Commands() {
		if command.Hidden {
			continue
		}
		lines = append(lines, "command "+command.Name())
		command.Flags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("flag %s --%s -%s", command.Name(), f.Name, f.Shorthand), " -"))
		})
	}
	return lines
}

func matches(t *testing.T, kind, pattern string, paths ...string) (lines []string) {
	for _, path := range paths {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, path), -1) {
			lines = append(lines, kind+" "+strings.Join(strings.Fields(strings.NewReplacer("`", "", "|", "").Replace(match[1])), " "))
		}
	}
	return lines
}

type valuesSchema struct{ Properties map[string]valuesSchema }

func (s valuesSchema) keys(prefix string) (lines []string) {
	for name, inner := range s.Properties {
		lines = append(append(lines, prefix+name), inner.keys(prefix+name+".")...)
	}
	return lines
}

func chartSurface(t *testing.T) []string {
	var schema valuesSchema
	if err := json.Unmarshal([]byte(read(t, "../../deploy/chart/values.schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	return schema.keys("value ")
}

func goSurface(t *testing.T, packages ...string) (lines []string) {
	for _, name := range packages {
		for _, path := range sources(name) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			ast.FileExports(file)
			ast.Inspect(file, func(node ast.Node) bool {
				declared, goOn := declarations(node)
				for _, line := range declared {
					lines = append(lines, "go "+name+"."+line)
				}
				return goOn
			})
		}
	}
	return lines
}

func declarations(node ast.Node) (lines []string, goOn bool) {
	switch n := node.(type) {
	case *ast.FuncDecl:
		name := n.Name.Name
		if n.Recv != nil {
			name = strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*") + "." + name
		}
		if ast.IsExported(name) {
			lines = append(lines, name+" "+types.ExprString(n.Type))
		}
	case *ast.ValueSpec:
		for i, name := range n.Names {
			// A word is what JSON and metrics show, so it is promised too.
			if i < len(n.Values) && strings.HasPrefix(types.ExprString(n.Values[i]), `"`) {
				lines = append(lines, name.Name+" = "+types.ExprString(n.Values[i]))
			} else {
				lines = append(lines, name.Name)
			}
		}
	case *ast.TypeSpec:
		record, isStruct := n.Type.(*ast.StructType)
		if !isStruct {
			return []string{n.Name.Name + " " + types.ExprString(n.Type)}, false
		}
		lines = append(lines, n.Name.Name+" struct")
		for _, field := range record.Fields.List {
			rest := types.ExprString(field.Type)
			if field.Tag != nil {
				rest += " " + field.Tag.Value
			}
			if len(field.Names) == 0 {
				lines = append(lines, n.Name.Name+" embeds "+rest)
			}
			for _, name := range field.Names {
				lines = append(lines, n.Name.Name+"."+name.Name+" "+rest)
			}
		}
	default:
		return nil, true
	}
	return lines, false
}
