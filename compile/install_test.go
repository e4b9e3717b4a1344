package compile_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testcompiler"
)

// installingPython makes environments, and installs the stand-in compiler from $TOOLS into them.
const installingPython = `#!/bin/sh
case $3 in
venv) rm -rf "$5" && mkdir -p "$5/bin" && cp "$0" "$5/bin" ;;
pip)
  [ -z "$OFFLINE" ] || { echo "ERROR: No matching distribution" >&2; exit 1; }
  cat "$8" >>"$TOOLS/asked"
  cp "$TOOLS/iree-compile" "$TOOLS/version" "${0%/*}" ;;
*) exec "$TOOLS/python3" "$@" ;;
esac
`

func TestInstall(t *testing.T) {
	tools := setUp(t)
	system := testcompiler.New(t)
	check(t, os.Remove(filepath.Join(system.Dir, "iree-compile")))
	system.Write("python3", installingPython)
	t.Setenv("PATH", system.Path())
	t.Setenv("TOOLS", tools.Dir)
	asked := func(requirement string) int {
		text, _ := os.ReadFile(filepath.Join(tools.Dir, "asked"))
		return strings.Count(string(text), "\n"+requirement)
	}
	model := tools.Model("m.onnx", works)
	fails(t, tools.Model("m.pt2", works), compile.Options{}, core.ErrFailedPrecondition, "ireerun compile --install=pytorch")

	t.Setenv("OFFLINE", "yes")
	_, err := compile.Install(t.Context(), compile.InstallOptions{})
	expectError(t, err, core.ErrUnavailable, "No matching distribution", "PIP_INDEX_URL")
	t.Setenv("OFFLINE", "")
	fails(t, model, compile.Options{}, core.ErrFailedPrecondition, "run: ireerun compile --install")

	for range 2 {
		_, err = compile.Install(t.Context(), compile.InstallOptions{})
		check(t, err)
	}
	if compilers, torches := asked("iree-base-compiler=="), asked("torch=="); compilers != 1 || torches != 0 {
		t.Errorf("pip was asked for the compiler %d times, and for torch %d times", compilers, torches)
	}
	compiled(t, model, compile.Options{})
	for range 2 {
		_, err = compile.Install(t.Context(), compile.InstallOptions{PyTorch: true})
		check(t, err)
	}
	if torches := asked("torch=="); torches != 1 {
		t.Errorf("pip was asked for torch %d times", torches)
	}

	// A compiler on PATH comes first, unless it cannot import the model.
	other := testcompiler.New(t)
	other.SetVersion("other")
	other.Write("python3", "#!/bin/sh\necho no module onnx; exit 1\n")
	t.Setenv("PATH", other.Path())
	compiled(t, model, compile.Options{NoCache: true})
	expectRuns(t, other, 0)
	compiled(t, tools.Model("m.mlir", works), compile.Options{})
	expectRuns(t, other, 1)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	fails(t, model, compile.Options{}, core.ErrFailedPrecondition, "no module onnx", "--install")
}

func TestTheInstalledCompilerIsTheOneThatIsTested(t *testing.T) {
	pin := func(path string) string {
		text, err := os.ReadFile(path)
		check(t, err)
		return string(regexp.MustCompile(`iree-base-compiler==\S+`).Find(text))
	}
	if ours, tested := pin("internal/toolchain/requirements.txt"), pin("../scripts/requirements.txt"); ours == "" || ours != tested {
		t.Errorf("%q is installed, and %q tested", ours, tested)
	}
}
