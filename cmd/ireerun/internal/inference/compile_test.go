package inference_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/testcompiler"
)

func TestAModelFileIsCompiledOnceForAllInstances(t *testing.T) {
	compiler := testcompiler.New(t)
	t.Setenv("PATH", compiler.Path())
	m := caseModel("double4")
	m.Path = compiler.Model("m.onnx", "compile() { "+testcompiler.Emit(m.Path)+"; }")
	m.Instances = 2
	m.Compile.CacheDir = t.TempDir()
	request := `{"inputs":[{"name":"input0","datatype":"FP32","shape":[4],"data":[1,2,3,4]}]}`
	start(t, options(m)).infer("double4", request).expect(http.StatusOK, "[2,4,6,8]")
	if runs := compiler.Runs(); len(runs) != 1 {
		t.Errorf("the compiler ran with %q", runs)
	}
}

func TestAnOptionalModelThatDoesNotLoadIsLeftOut(t *testing.T) {
	broken, whole := caseModel("missing_parameters"), caseModel("lookup_near")
	broken.Optional = true
	whole.Optional = true
	c := start(t, options(broken, caseModel("double4"), whole))
	c.get("/v2/health/ready").expect(http.StatusOK)
	c.get("/v2/models/lookup_near/ready").expect(http.StatusOK)
	c.get("/v2/models/missing_parameters").expect(http.StatusNotFound)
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
	if _, err := inference.Catalog(settings, inference.Flags{}); err == nil || !strings.Contains(err.Error(), "holds 2 model files") {
		t.Errorf("got %v", err)
	}
}

func TestATableThatFitsTwoModelFilesIsRefused(t *testing.T) {
	root := folderWith(t, "a.mlir", "a.onnx", "b.vmfb")
	overrides := []config.Value{{Key: "serve.model_dir", Value: root}, {Key: "models.a.instances", Value: "1"}}
	settings := must(config.Load(config.Sources{Overrides: overrides}))(t)
	if _, err := inference.Catalog(settings, inference.Flags{}); err == nil || !strings.Contains(err.Error(), "a.onnx would be the model a") {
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
	} {
		root := folderWith(t, test.files...)
		overrides := []config.Value{{Key: "serve.model_dir", Value: root}, {Key: "models.a.shapes", Value: "n=1,x=2x3"}}
		settings := must(config.Load(config.Sources{Overrides: overrides}))(t)
		models := must(inference.Catalog(settings, inference.Flags{}))(t)
		var got []string
		for _, m := range models {
			line := m.Name + " " + must(filepath.Rel(root, m.Path))(t)
			if m.Optional {
				line += " optional"
			}
			got = append(got, line)
		}
		if !slices.Equal(got, test.want) || !slices.Equal(models[0].Compile.Shapes, []string{"n=1", "x=2x3"}) {
			t.Errorf("got %q with the shapes %q, want %q", got, models[0].Compile.Shapes, test.want)
		}
	}
}
