package proof

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

var publicPackages = []string{"project", "collection", "migrate", "change", "lake", "lake/cloud"}

// documentation returns what "go doc" shows of a package.
func documentation(t *testing.T, name string) *doc.Package {
	t.Helper()
	paths, _ := filepath.Glob("../../../../" + name + "/*.go")
	positions, files := token.NewFileSet(), make([]*ast.File, len(paths))
	for i, path := range paths {
		var err error
		if files[i], err = parser.ParseFile(positions, path, nil, parser.ParseComments); err != nil {
			t.Fatal(err)
		}
	}
	p, err := doc.NewFromFiles(positions, files, name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPublicPackagesHaveACommentAndARunnableExample(t *testing.T) {
	for _, name := range publicPackages {
		p := documentation(t, name)
		examples := p.Examples
		for _, typ := range p.Types {
			for _, f := range append(typ.Funcs, typ.Methods...) {
				examples = append(examples, f.Examples...)
			}
		}
		if p.Doc == "" || len(examples) == 0 || examples[0].Output == "" {
			t.Errorf("%s lacks a package comment, or an example with output", name)
		}
	}
}

func TestOtherModulesCanNameEveryTypeInTheAPI(t *testing.T) {
	shownBy, aliased := map[string]string{}, map[string]bool{}
	for _, name := range publicPackages {
		visit := func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				shownBy[qualified(selector)] = name
			}
			return true
		}
		p := documentation(t, name)
		functions := p.Funcs
		for _, typ := range p.Types {
			functions = append(append(functions, typ.Funcs...), typ.Methods...)
			spec := typ.Decl.Specs[0].(*ast.TypeSpec)
			if selector, ok := spec.Type.(*ast.SelectorExpr); ok && spec.Assign.IsValid() {
				aliased[qualified(selector)] = true
			}
			ast.Inspect(spec, visit)
		}
		for _, f := range functions {
			ast.Inspect(f.Decl.Type, visit)
		}
	}
	internal := map[string]bool{}
	for _, pattern := range []string{"*", "*/*", "*/*/*"} {
		files, _ := filepath.Glob("../../../../internal/" + pattern + "/*.go")
		for _, file := range files {
			internal[filepath.Base(filepath.Dir(file))] = true
		}
	}
	for typ, name := range shownBy {
		if from, _, _ := strings.Cut(typ, "."); internal[from] && !aliased[typ] {
			t.Errorf("package %s shows internal/%s, which has no public alias", name, typ)
		}
	}
}

func qualified(selector *ast.SelectorExpr) string {
	return selector.X.(*ast.Ident).Name + "." + selector.Sel.Name
}
