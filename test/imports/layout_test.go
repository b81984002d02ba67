package imports_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"trestle/test/must"
)

// goPackage is a folder of Go files, whatever their build tags.
type goPackage struct {
	// importable is false for a command, and for a folder that has only tests.
	importable bool
	// imports and testImports map each import to a file that has it.
	imports, testImports map[string]string
}

// readPackages returns every package by its folder, such as "server/secret".
func readPackages(t *testing.T) map[string]*goPackage {
	root, packages := os.DirFS("../.."), map[string]*goPackage{}
	must.OK(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "node_modules", "testdata", "trestle-data"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, must.Get(fs.ReadFile(root, name)), parser.ImportsOnly)
		if err != nil {
			return err
		}
		p := packages[path.Dir(name)]
		if p == nil {
			p = &goPackage{imports: map[string]string{}, testImports: map[string]string{}}
			packages[path.Dir(name)] = p
		}
		imports := p.testImports
		if !strings.HasSuffix(name, "_test.go") {
			imports, p.importable = p.imports, file.Name.Name != "main"
		}
		for _, spec := range file.Imports {
			imports[must.Get(strconv.Unquote(spec.Path.Value))] = name
		}
		return nil
	}))
	if packages["client"] == nil {
		t.Fatal("the source tree was not found")
	}
	return packages
}

func topFolder(name string) string {
	top, _, _ := strings.Cut(name, "/")
	return top
}

func TestGoCodeIsInSixFolders(t *testing.T) {
	for name := range readPackages(t) {
		if !matches("proto server partition router client test", topFolder(name)) {
			t.Errorf("%s must not have Go code", name)
		}
	}
}

func TestWhatOnlyItsOwnFolderUsesIsInternal(t *testing.T) {
	packages := readPackages(t)
	used := map[string]bool{"proto/tablepb": true, "server/trestletest": true} // The manual shows them to users.
	for name, p := range packages {
		for _, to := range slices.AppendSeq(slices.Collect(maps.Keys(p.imports)), maps.Keys(p.testImports)) {
			if own, ok := strings.CutPrefix(to, "trestle/"); ok && topFolder(own) != topFolder(name) {
				used[own] = true
			}
		}
	}
	for name, p := range packages {
		if top := topFolder(name); p.importable && !used[name] && name != top && !strings.Contains(name+"/", "/internal/") {
			t.Errorf("nothing outside %s imports %s, so it belongs under %[1]s/internal", top, name)
		}
	}
}

const (
	// sdkLinks is all that the SDK may add to a program, besides Trestle's own packages.
	sdkLinks = "google.golang.org/... golang.org/x/... github.com/planetscale/vtprotobuf/... github.com/cespare/xxhash/..."
	// sdkTestsLink is all that its tests may have a user download.
	sdkTestsLink = sdkLinks + " github.com/google/go-cmp/... github.com/google/uuid"
)

// In a module that imports the SDK, "go mod tidy" downloads what the SDK needs, and also what the tests of all those packages need.
func TestTheSDKAndItsTestsNeedNoServerCode(t *testing.T) {
	packages := readPackages(t)
	var follow func(imports map[string]string, allowed string, seen map[string]bool)
	follow = func(imports map[string]string, allowed string, seen map[string]bool) {
		for to, file := range imports {
			own, isOwn := strings.CutPrefix(to, "trestle/")
			switch {
			case isOwn && !matches("client proto/... test/...", own), !isOwn && strings.Contains(topFolder(to), ".") && !matches(allowed, to):
				t.Errorf("%s imports %s, which every user of the SDK would then depend on", file, to)
			case isOwn && !seen[own]:
				seen[own] = true
				follow(packages[own].imports, allowed, seen)
			}
		}
	}
	sdk := map[string]bool{}
	follow(map[string]string{"trestle/client": "a user's program"}, sdkLinks, sdk)
	seen := maps.Clone(sdk)
	for name := range sdk {
		follow(packages[name].testImports, sdkTestsLink, seen)
	}
}
