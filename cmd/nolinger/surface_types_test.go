package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/nolinger/nolinger/"

// goSurface describes the public packages as the compiler sees them.
func goSurface(t *testing.T, names ...string) []string {
	list := exec.Command("go", "list", "-export", "-f", "{{.Export}}")
	for _, name := range names {
		list.Args = append(list.Args, module+name)
	}
	exports, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(strings.Fields(string(exports))[slices.Index(names, strings.TrimPrefix(path, module))])
	})
	var packages []*types.Package
	for _, name := range names {
		imported, err := compiled.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, imported)
	}
	return describePackages(packages...)
}

var qualifiedName = regexp.MustCompile(`([\w./]*/)?(\w+\.\w+)`)

// describePackages calls a type by its public name, wherever it is declared.
func describePackages(packages ...*types.Package) (lines []string) {
	public := map[string]string{}
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if alias, ok := p.Scope().Lookup(name).Type().(*types.Alias); ok && token.IsExported(name) {
				public[types.TypeString(types.Unalias(alias), nil)] = p.Name() + "." + name
			}
		}
	}
	for _, p := range packages {
		spell := func(typ types.Type) string {
			return qualifiedName.ReplaceAllStringFunc(types.TypeString(typ, nil), func(full string) string {
				name, moved := public[full]
				if !moved {
					name = qualifiedName.FindStringSubmatch(full)[2]
				}
				return strings.TrimPrefix(name, p.Name()+".")
			})
		}
		for _, name := range slices.DeleteFunc(p.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			for _, line := range describeObject(p.Scope().Lookup(name), spell) {
				lines = append(lines, "go "+p.Name()+"."+name+line)
			}
		}
	}
	return lines
}

func describeObject(object types.Object, spell func(types.Type) string) []string {
	switch object := object.(type) {
	case *types.Func:
		return []string{" " + spell(object.Type())}
	case *types.TypeName:
		return describeType(object.Type(), spell)
	case *types.Const:
		// A word is what JSON and metrics show, so it is promised too.
		if object.Val().Kind() == constant.String {
			return []string{" = " + object.Val().ExactString()}
		}
	}
	return []string{""}
}

func describeType(typ types.Type, spell func(types.Type) string) (lines []string) {
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if method.Obj().Exported() && len(method.Index()) == 1 {
			lines = append(lines, "."+method.Obj().Name()+" "+spell(method.Obj().Type()))
		}
	}
	record, isStruct := typ.Underlying().(*types.Struct)
	if !isStruct {
		return append(lines, " "+spell(typ.Underlying()))
	}
	for i := range record.NumFields() {
		field, rest := record.Field(i), spell(record.Field(i).Type())
		if record.Tag(i) != "" {
			rest += " `" + record.Tag(i) + "`"
		}
		if field.Exported() && field.Embedded() {
			lines = append(lines, " embeds "+rest)
		} else if field.Exported() {
			lines = append(lines, "."+field.Name()+" "+rest)
		}
	}
	return append(lines, " struct")
}

type onePackage struct{ *types.Package }

func (p onePackage) Import(string) (*types.Package, error) { return p.Package, nil }

func TestAMovedTypeIsNoBreakAndARemovedNameIs(t *testing.T) {
	compile := func(path, source string, imports *types.Package) *types.Package {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		checked, err := (&types.Config{Importer: onePackage{imports}}).Check(module+path, files, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return checked
	}
	const declaration = "type %[1]s struct{ Next *%[1]s; %[2]s int }; func (%[1]s) Copy() []%[1]s { return nil }"
	before := describePackages(compile("shelf", "package shelf;"+fmt.Sprintf(declaration, "Book", "Pages"), nil))
	for field, same := range map[string]bool{"Pages": true, "pages": false} {
		inner := compile("internal/store", "package store;"+fmt.Sprintf(declaration, "Item", field), nil)
		after := describePackages(compile("shelf", `package shelf; import "store"; type Book = store.Item`, inner))
		if slices.Equal(before, after) != same {
			t.Errorf("with the field %s: %q became %q", field, before, after)
		}
	}
}
