package inference_test

import (
	"net/http"
	"testing"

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
	o := options(broken, caseModel("double4"), whole)
	o.optional = []string{broken.Name, whole.Name}
	c := start(t, o)
	c.get("/v2/health/ready").expect(http.StatusOK)
	c.get("/v2/models/lookup_near/ready").expect(http.StatusOK)
	c.get("/v2/models/missing_parameters").expect(http.StatusNotFound)
}
