// Package archtest_test keeps imports running one way.
//
// It reads the source itself. Go's test cache sees only what the test's own process opens, and a parser sees the files
// of every platform and build tag. The rules bind the product: a test file may import anything.
package archtest_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	module = "github.com/ireerun/ireerun/"
	purego = "github.com/ebitengine/purego"
)

// layers is the packages of core/internal. Each may import only those after it.
var layers = []string{"program", "natives", "device", "command", "memory", "link", "sched", "supervisor", "quota", "fault", "container", "locked"}

// rule forbids some packages to import others. Its fields are lists of patterns, as [matches] reads them.
type rule struct {
	importers, exceptImporters string
	forbidden, exceptForbidden string
	indirectly                 bool
}

var rules = []rule{
	{importers: "core/...", forbidden: "sdk/... plugins/... config/... compile/... cmd/... " + purego + "/...", indirectly: true},
	{importers: "core/vm/... core/hal/...", forbidden: "core core/internal/... internal/plugin/... internal/platform", indirectly: true},
	{importers: "core/vm/...", forbidden: "core/hal/...", indirectly: true},
	{importers: "core/internal/sched/...", forbidden: "core/vm/... internal/plugin/... internal/platform", indirectly: true},
	// The conformance suite tests a driver through the real host.
	{
		importers: "sdk/...", exceptImporters: "sdk/conformance/...",
		forbidden: "core core/internal/... plugins/... config/... compile/... cmd/...", indirectly: true,
	},
	{importers: "plugins/...", forbidden: "core config/... cmd/...", indirectly: true},
	// A third party can import whatever a stock plugin does. [entersOtherInternal] covers the internal folders further down.
	{importers: "plugins/... examples/...", forbidden: "internal/..."},
	{importers: "config/... compile/...", forbidden: "plugins/... cmd/...", indirectly: true},
	// The test driver wraps a stock driver, so that it runs real kernels.
	{
		importers: "internal/...", exceptImporters: "internal/testdriver",
		forbidden: "...", exceptForbidden: "internal/... core/hal " + purego + "/...", indirectly: true,
	},
	{importers: "...", exceptImporters: "tools/...", forbidden: "tools/..."},
}

// matches reports whether a package is one of patterns, in which "a/..." is a and all below it, and "..." is any.
func matches(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		root, isTree := strings.CutSuffix(pattern, "/...")
		if pattern == "..." || name == root || isTree && strings.HasPrefix(name, root+"/") {
			return true
		}
	}
	return false
}

func (r rule) binds(name string) bool {
	return matches(r.importers, name) && !matches(r.exceptImporters, name)
}

func (r rule) forbids(name string) bool {
	return matches(r.forbidden, name) && !matches(r.exceptForbidden, name)
}

// project is the packages of a source tree, each named by its folder.
type project struct {
	// imports has those of the project's own packages, and of purego.
	imports map[string][]string
	tested  map[string]bool
}

func readProject(t *testing.T, tree fs.FS) project {
	t.Helper()
	p := project{imports: map[string][]string{}, tested: map[string]bool{}}
	err := fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && ignoredByGo(entry.Name()):
			return fs.SkipDir
		case entry.IsDir() || ignoredByGo(entry.Name()):
		case strings.HasSuffix(file, "_test.go"):
			p.tested[path.Dir(file)] = true
		case strings.HasSuffix(file, ".go"):
			return p.addFile(tree, file)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func ignoredByGo(name string) bool {
	return name == "testdata" || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")
}

func (p project) addFile(tree fs.FS, file string) error {
	source, err := fs.ReadFile(tree, file)
	if err != nil {
		return err
	}
	parsed, err := parser.ParseFile(token.NewFileSet(), file, source, parser.ImportsOnly)
	if err != nil {
		return err
	}
	imports := p.imports[path.Dir(file)]
	for _, spec := range parsed.Imports {
		full, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			return err
		}
		name, ours := strings.CutPrefix(full, module)
		if ours || matches(purego+"/...", full) {
			imports = append(imports, name)
		}
	}
	slices.Sort(imports)
	p.imports[path.Dir(file)] = slices.Compact(imports)
	return nil
}

func (p project) names() []string { return slices.Sorted(maps.Keys(p.imports)) }

// reachable returns what a package imports, directly or not.
func (p project) reachable(name string) []string {
	found := slices.Clone(p.imports[name])
	for i := 0; i < len(found); i++ {
		for _, next := range p.imports[found[i]] {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found
}

func (p project) violations() []string {
	var found []string
	for _, name := range p.names() {
		for _, imported := range p.reachable(name) {
			direct := slices.Contains(p.imports[name], imported)
			switch {
			case !forbidden(name, imported, direct):
			case direct:
				found = append(found, fmt.Sprintf("%s must not import %s", name, imported))
			default:
				found = append(found, fmt.Sprintf("%s must not import %s, even indirectly", name, imported))
			}
		}
		if strings.HasPrefix(name, "core/internal/") && layerOf(name) < 0 {
			found = append(found, name+" has no place among the layers")
		}
	}
	return found
}

func forbidden(name, imported string, direct bool) bool {
	if direct && (climbsLayers(name, imported) || entersOtherInternal(name, imported)) {
		return true
	}
	return slices.ContainsFunc(rules, func(r rule) bool {
		return (direct || r.indirectly) && r.binds(name) && r.forbids(imported)
	})
}

// layerOf returns a package's index in layers, or -1.
func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(name+"/", "core/internal/"+layer+"/") })
}

func climbsLayers(name, imported string) bool {
	return layerOf(imported) >= 0 && layerOf(imported) < layerOf(name)
}

var internalFolder = regexp.MustCompile(`^(.+?)/internal(/|$)`)

// entersOtherInternal reports whether a package imports from an internal folder that is not its own. Go allows that
// for one that all plugins, or all examples, would share.
func entersOtherInternal(name, imported string) bool {
	owner := internalFolder.FindStringSubmatch(imported)
	return owner != nil && (matches("plugins examples", owner[1]) || !matches(owner[1]+"/...", name))
}

func readThisProject(t *testing.T) project {
	t.Helper()
	return readProject(t, os.DirFS("../.."))
}

func TestImportsRunOneWay(t *testing.T) {
	for _, violation := range readThisProject(t).violations() {
		t.Error(violation)
	}
}

// A rule about a folder that has been renamed would hold for ever.
func TestRulesNamePackagesThatExist(t *testing.T) {
	names := append(readThisProject(t).names(), purego)
	var patterns []string
	for _, r := range rules {
		for _, list := range []string{r.importers, r.exceptImporters, r.forbidden, r.exceptForbidden} {
			patterns = append(patterns, strings.Fields(list)...)
		}
	}
	for _, layer := range layers {
		patterns = append(patterns, "core/internal/"+layer)
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) }) {
			t.Errorf("no package matches %s", pattern)
		}
	}
}

func TestEveryLayerHasTests(t *testing.T) {
	p := readThisProject(t)
	for _, name := range p.names() {
		if strings.HasPrefix(name, "core/") && !p.tested[name] && !strings.HasSuffix(name, "test") {
			t.Errorf("%s has no test file", name)
		}
	}
}

// treeOf returns source in which each package of a chain imports the next, in a file that no build includes.
func treeOf(chain []string) fs.FS {
	tree := fstest.MapFS{}
	for i, imported := range chain[1:] {
		if imported != purego {
			imported = module + imported
		}
		source := fmt.Sprintf("//go:build never\n\npackage p\n\nimport _ %q\n", imported)
		tree[chain[i]+"/p.go"] = &fstest.MapFile{Data: []byte(source)}
	}
	return tree
}

func TestRulesCatchViolations(t *testing.T) {
	for chain, want := range map[string]string{
		"core/internal/link core/internal/sched":              "",
		"plugins/hip sdk/gpu sdk/gpu/internal/abi":            "",
		"plugins/ukernels plugins/ukernels/internal/simd":     "",
		"internal/testdriver plugins/localsync":               "",
		"tools/soak tools/internal/sample":                    "",
		"core " + purego:                                      "core must not import " + purego,
		"core/internal/sched core/internal/link":              "core/internal/sched must not import core/internal/link",
		"core/internal/extra internal/status":                 "core/internal/extra has no place among the layers",
		"core/internal/sched internal/a internal/plugin/wire": "core/internal/sched must not import internal/plugin/wire, even indirectly",
		"core/hal internal/plugin/wire":                       "core/hal must not import internal/plugin/wire",
		"internal/flat core/vm":                               "internal/flat must not import core/vm",
		"cmd/ireerun tools/load":                              "cmd/ireerun must not import tools/load",
		"plugins/hip internal/flat":                           "plugins/hip must not import internal/flat",
		"plugins/hip plugins/internal/shared":                 "plugins/hip must not import plugins/internal/shared",
		"plugins/hip sdk/gpu/internal/abi":                    "plugins/hip must not import sdk/gpu/internal/abi",
		"plugins/hip plugins/ukernels/internal/simd":          "plugins/hip must not import plugins/ukernels/internal/simd",
	} {
		violations := readProject(t, treeOf(strings.Fields(chain))).violations()
		if got := strings.Join(violations, "; "); got != want {
			t.Errorf("the chain %s gives %q, want %q", chain, got, want)
		}
	}
}
