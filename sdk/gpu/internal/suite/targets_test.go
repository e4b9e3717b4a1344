//go:build large && linux

package suite

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ireerun/ireerun/internal/gputarget"
	"github.com/ireerun/ireerun/internal/gputest"
)

// These tests run the real compiler.

// stockFolder has iree-compile.
var stockFolder = sync.OnceValue(func() string {
	return filepath.Dir(strings.TrimSpace(must(output(root+"/scripts/with-stock", "sh", "-c", "command -v iree-compile"))))
})

var targetFlag = regexp.MustCompile(`--iree-(cuda|rocm)-target=(sm_|gfx)[0-9a-f]+`)

// compileWith compiles a kernel with a flag that targetFlag matches.
func compileWith(flag string) error {
	device := "hip"
	if strings.Contains(flag, "cuda") {
		device = "cuda"
	}
	_, err := output("sh", "-c", `ulimit -v 8000000 && exec timeout 120 "$@"`, "sh", filepath.Join(stockFolder(), "iree-compile"),
		gputest.Path("reduce.mlir"), "--iree-hal-target-device="+device, flag, "-o", os.DevNull)
	return err
}

// possibleChips returns far more names than either vendor has used.
func possibleChips() []string {
	var chips []string
	for level := 30; level < 200; level++ {
		chips = append(chips, fmt.Sprint("sm_", level))
	}
	for major := 8; major < 15; major++ {
		for rest := range 256 {
			chips = append(chips, fmt.Sprintf("gfx%d%02x", major, rest))
		}
	}
	return chips
}

func TestEveryAdvisedFlagCompiles(t *testing.T) {
	var advice []string
	for _, chip := range possibleChips() {
		advice = append(advice, gputarget.Advice(chip))
	}
	for _, v := range vendors {
		for _, hint := range v.Hints {
			advice = append(advice, hint)
		}
	}
	for _, page := range append(must(filepath.Glob(root+"/docs/*.md")), root+"/README.md") {
		advice = append(advice, string(must(os.ReadFile(page))))
	}
	flags := targetFlag.FindAllString(strings.Join(advice, "\n"), -1)
	slices.Sort(flags)
	flags = slices.Compact(flags)
	if len(flags) < 20 {
		t.Fatalf("only %q are advised", flags)
	}
	for _, flag := range flags {
		if err := compileWith(flag); err != nil {
			t.Errorf("%s is advised, but: %.500v", flag, err)
		}
	}
}

func TestRealChipsThatAreSentElsewhereHaveNoTarget(t *testing.T) {
	for _, chip := range strings.Fields("sm_53 sm_90 sm_100 sm_103 sm_110 gfx906 gfx90c gfx1010 gfx1030 gfx1102 gfx1152 gfx1153") {
		flag := "--iree-cuda-target=" + chip
		if gputarget.IsAMD(chip) {
			flag = "--iree-rocm-target=" + chip
		}
		if compileWith(flag) == nil {
			t.Errorf("the compiler takes %s, but the advice is: %s", flag, gputarget.Advice(chip))
		}
	}
}

func TestCompilingForTheGPUThatIsThere(t *testing.T) {
	t.Setenv("PATH", stockFolder()+":"+os.Getenv("PATH"))
	compile := func(device string, flags ...string) []string {
		return append([]string{"compile", gputest.Path("reduce.mlir"), "--device=" + device, "--no_cache",
			"-o", filepath.Join(t.TempDir(), "m.vmfb")}, flags...)
	}
	hip, cuda := vendors[0], vendors[1]
	cuda.newMachine(t, "chip 90").wantCommand(0, compile("cuda"), "for sm_89")
	cuda.newMachine(t, "chip 90", "cuda_version 12020").wantCommand(0, compile("cuda"), "for sm_86")
	cuda.newMachine(t, "chip 90").wantCommand(1, compile("cuda", "--iree-cuda-target=sm_90"), "no target sm_90", "--device=sm_89")
	hip.newMachine(t, "chip 1152").wantCommand(1, compile("hip"), "no target gfx1152", "--device=gfx1150", "HSA_OVERRIDE_GFX_VERSION=11.5.0")
}
