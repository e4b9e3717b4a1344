package catalog_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/plugins"
)

func TestMain(m *testing.M) {
	plugins.Embed()
	os.Exit(m.Run())
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func writeFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

type found struct {
	catalog.Version
	optional bool
}

// firstVersions returns each model's highest version, or the first error.
func firstVersions(settings *config.Settings, flags catalog.Flags) (all []found, _ error) {
	entries, err := catalog.Scan(settings, flags)
	for _, entry := range entries {
		if entry.Err != nil {
			return nil, entry.Err
		}
		err = cmp.Or(err, entry.Versions[0].Err)
		all = append(all, found{entry.Versions[0], entry.Optional})
	}
	return all, err
}

func TestAFolderOffersItsIndexOfShardsFirst(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, name := range []string{"m.vmfb", "config.json", "a-00001.safetensors", "net.safetensors.index.json"} {
		writeFile(t, filepath.Join(root, "m", name), nil)
	}
	settings := must(config.Load(config.Sources{File: writeFile(t, root+"/c.toml", nil)}))(t)
	models := must(firstVersions(settings, catalog.Flags{Models: []string{filepath.Join(root, "m")}}))(t)
	var got []string
	for _, p := range models[0].Parameters {
		got = append(got, p.Scope+"="+filepath.Base(p.Path))
	}
	want := "=net.safetensors.index.json model=net.safetensors.index.json net=net.safetensors.index.json " +
		"=a-00001.safetensors model=a-00001.safetensors a-00001=a-00001.safetensors"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}

func TestCatalog(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, path := range []string{"m/a.vmfb", "m/._a.vmfb", "m/notes/x.txt", "m/b/module.vmfb", "m/b/net.irpa", "two/x.vmfb", "two/y.vmfb"} {
		writeFile(t, filepath.Join(root, path), nil)
	}
	file := writeFile(t, root+"/c.toml", []byte(`
		serve.model_dir = "m"
		models.a = {function = "step", spare = false, device = "local-sync"}
		models.c = {path = "c.vmfb", instances = 3}`))
	settings := must(config.Load(config.Sources{File: file}))(t)
	var got []string
	for _, c := range must(firstVersions(settings, catalog.Flags{Models: []string{"d=x.vmfb", "dir/e.vmfb"}, Model: config.Model{Instances: 2}}))(t) {
		line := fmt.Sprintln(c.Name, c.Path, c.Function, c.Runtime.Devices[0].Driver, c.Instances, c.Spare, c.Parameters)
		got = append(got, strings.ReplaceAll(filepath.ToSlash(line), filepath.ToSlash(root), ""))
	}
	want := `a /m/a.vmfb step local-sync 2 false []
b /m/b/module.vmfb  local-task 2 true [{ /m/b/net.irpa} {model /m/b/net.irpa} {net /m/b/net.irpa}]
c /c.vmfb  local-task 3 true []
d x.vmfb  local-task 2 true []
e dir/e.vmfb  local-task 2 true []
`
	if strings.Join(got, "") != want {
		t.Errorf("got\n%s", strings.Join(got, ""))
	}
	for flag, want := range map[string]string{"a=other.vmfb": "different names", `x"y=m.vmfb`: "only letters", "..=m.vmfb": "only letters", root + "/two": "holds 2 .vmfb files"} {
		if _, err := firstVersions(settings, catalog.Flags{Models: []string{flag}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--model=%s: got %v, want %q", flag, err, want)
		}
	}
}

func folderWith(t *testing.T, files ...string) string {
	root := t.TempDir()
	for _, file := range files {
		path := filepath.Join(root, file)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return root
}

func TestAFolderWithTwoModelFilesIsRefused(t *testing.T) {
	root := folderWith(t, "a.onnx", "b/model.onnx", "b/model_quantized.onnx")
	settings := must(config.Load(config.Sources{Overrides: []config.Value{{Key: "serve.model_dir", Value: root}}}))(t)
	if _, err := firstVersions(settings, catalog.Flags{}); err == nil || !strings.Contains(err.Error(), "holds 2 model files") {
		t.Errorf("got %v", err)
	}
}

func TestATableThatFitsTwoModelFilesIsRefused(t *testing.T) {
	root := folderWith(t, "a.mlir", "a.onnx", "b.vmfb")
	overrides := []config.Value{{Key: "serve.model_dir", Value: root}, {Key: "models.a.instances", Value: "1"}}
	settings := must(config.Load(config.Sources{Overrides: overrides}))(t)
	if _, err := firstVersions(settings, catalog.Flags{}); err == nil || !strings.Contains(err.Error(), "a.onnx would be the model a") {
		t.Errorf("got %v", err)
	}
}

func TestModelFilesInTheModelFolder(t *testing.T) {
	for _, test := range []struct{ files, want []string }{
		{[]string{"a.onnx", "b/model.onnx", "b/model.onnx.data", "c.pt2"}, []string{"a a.onnx", "b b/model.onnx", "c c.pt2"}},
		// A folder that served its modules goes on doing so, whatever sources lie beside them.
		{
			[]string{"a.onnx", "a.vmfb", "b/m.mlir", "b/m.vmfb", "c.onnx", "d.mlir", "e.onnx/m.vmfb", "no name.onnx"},
			[]string{"a a.vmfb", "b b/m.vmfb", "c c.onnx optional", "e.onnx e.onnx/m.vmfb"},
		},
		// The table of a asks for it.
		{
			[]string{"a.pt2", "b.vmfb", "c.pt2", "d/m.pt2", "e/m.onnx", "e/n.onnx", "f/m.onnx"},
			[]string{"a a.pt2", "b b.vmfb", "f f/m.onnx optional"},
		},
		{[]string{"a.onnx", "b.vmfb"}, []string{"a a.onnx", "b b.vmfb"}},
		{[]string{"a.mlir", "a/1/m.vmfb", "b.pt2", "c/1/m.onnx"}, []string{"a a/1/m.vmfb", "c c/1/m.onnx"}},
	} {
		root := folderWith(t, test.files...)
		overrides := []config.Value{{Key: "serve.model_dir", Value: root}, {Key: "models.a.shapes", Value: "n=1,x=2x3"}}
		settings := must(config.Load(config.Sources{Overrides: overrides}))(t)
		models := must(firstVersions(settings, catalog.Flags{}))(t)
		var got []string
		for _, m := range models {
			line := m.Name + " " + filepath.ToSlash(must(filepath.Rel(root, m.Path))(t))
			if m.optional {
				line += " optional"
			}
			got = append(got, line)
		}
		if !slices.Equal(got, test.want) || !slices.Equal(models[0].Compile.Shapes, []string{"n=1", "x=2x3"}) {
			t.Errorf("got %q with the shapes %q, want %q", got, models[0].Compile.Shapes, test.want)
		}
	}
}

func TestVersions(t *testing.T) {
	for _, test := range []struct {
		files, settings []string
		want, warning   string
	}{
		{[]string{"m/2/model.vmfb", "m/10/model.onnx", "m/9/x.vmfb", "m/notes/x.vmfb"}, nil, "keep 1: 10=10/model.onnx 9=9/x.vmfb 2=2/model.vmfb", ""},
		{[]string{"m/1/model.onnx/model.onnx", "other.vmfb"}, nil, "keep 1: 1=1/model.onnx/model.onnx", ""},
		{[]string{"m/1/model.vmfb", "m/2/.model.vmfb.part"}, []string{"keep_versions=2"}, "keep 2: 2=error 1=1/model.vmfb", ""},
		{[]string{"m/1/m.vmfb", "m/2/m.vmfb", "m/3/m.vmfb"}, []string{"versions=1,3,4"}, "keep 3: 3=3/m.vmfb 1=1/m.vmfb", "no version 4"},
		{[]string{"m/1/m.vmfb"}, []string{"versions=2"}, "keep 1:", "none of the versions [2]"},
		{[]string{"m/1/m.vmfb", "m/02/m.vmfb", "m/+3/m.vmfb", "m/4"}, nil, "keep 1: 1=1/m.vmfb", "no leading zero"},
		{[]string{"m/1/m.vmfb", "m/v2/m.vmfb"}, nil, "keep 1: 1=1/m.vmfb", "v2 is no version"},
		{[]string{"m/1/m.vmfb", "m/config.pbtxt"}, nil, "keep 1: 1=1/m.vmfb", "config.pbtxt is not read"},
		{[]string{"m/m.vmfb", "m/2/m.vmfb"}, nil, "keep 1: 1=m.vmfb", "the versions beside it are not"},
	} {
		root := folderWith(t, test.files...)
		overrides := []config.Value{{Key: "serve.model_dir", Value: root}}
		for _, setting := range test.settings {
			key, value, _ := strings.Cut(setting, "=")
			overrides = append(overrides, config.Value{Key: "models.m." + key, Value: value})
		}
		entry := must(catalog.Scan(must(config.Load(config.Sources{Overrides: overrides}))(t), catalog.Flags{}))(t)[0]
		got := fmt.Sprintf("keep %d:", entry.Keep)
		for _, v := range entry.Versions {
			path := filepath.ToSlash(must(filepath.Rel(entry.Path, v.Path))(t))
			if v.Err != nil {
				path = "error"
			}
			if entry.Allows(v) {
				got += fmt.Sprintf(" %d=%s", v.Version, path)
			}
		}
		said := strings.Join(entry.Warnings, "\n")
		if entry.Err != nil {
			said += entry.Err.Error()
		}
		if got != test.want || !strings.Contains(said, test.warning) || test.warning == "" && said != "" {
			t.Errorf("%q: got %q, and it said %q", test.files, got, said)
		}
	}
}

func TestWhatIsNotServedIsExplained(t *testing.T) {
	root := folderWith(t, "linear/1/model.vmfb", "engine/1/model.plan", "notes/todo.txt")
	overrides := []config.Value{{Key: "serve.model_dir", Value: root}, {Key: "models.linaer.instances", Value: "2"}}
	var said []string
	for _, entry := range must(catalog.Scan(must(config.Load(config.Sources{Overrides: overrides}))(t), catalog.Flags{}))(t) {
		if entry.Missing {
			said = append(said, fmt.Sprint("optional ", entry.Optional, ": ", entry.Err))
		}
	}
	engine := "optional true: the folder " + filepath.Join(root, "engine", "1") + " holds no .vmfb"
	if len(said) != 2 || !strings.HasPrefix(said[0], engine) || !strings.Contains(said[1], `did you mean "linear"`) {
		t.Errorf("got %q", said)
	}
}

func TestZeroMemoryOfOneModelReachesOnlyItsDevices(t *testing.T) {
	t.Parallel()
	module := writeFile(t, filepath.Join(t.TempDir(), "m.vmfb"), nil)
	overrides := []config.Value{{Key: "models.tenants.zero_memory", Value: "true"}}
	settings := must(config.Load(config.Sources{File: os.DevNull, Overrides: overrides}))(t)
	versions := must(firstVersions(settings, catalog.Flags{Models: []string{"tenants=" + module, "other=" + module}}))(t)
	zeroed := map[string]bool{}
	for _, v := range versions {
		zeroed[v.Name] = v.Runtime.Devices[0].ZeroMemory
	}
	if len(zeroed) != 2 || !zeroed["tenants"] || zeroed["other"] {
		t.Errorf("got %v", zeroed)
	}
}
