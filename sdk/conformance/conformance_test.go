//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package conformance

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/sdk"
)

func TestMain(m *testing.M) {
	sdk.Embed(wrongDriver{})
	m.Run()
}

// runWith runs the named checks on a driver with a flaw.
func runWith(t *testing.T, flaw string, kernels map[string][]byte, names ...string) (results []Result, err error) {
	device := core.DeviceConfig{Name: "subject", Driver: "wrong", Options: map[string]string{"flaw": flaw}}
	if flaw == "ignores cancelling" || flaw == "hangs behind cancelled work" {
		device.KillTimeout = 100 * time.Millisecond
	}
	target := Target{Device: "subject", Config: core.Config{Devices: []core.DeviceConfig{{Driver: "absent"}, device}}, Kernels: kernels}
	chosen := slices.DeleteFunc(checks(), func(c check) bool { return !slices.Contains(names, c.name) })
	err = run(t.Context(), target, chosen, func(result Result) { results = append(results, result) })
	if len(results) != len(names) {
		t.Fatalf("got %d results for %v: %v", len(results), names, err)
	}
	return results, err
}

// This shows that what the next test finds is the flaws.
func TestTheFlawlessDriverPasses(t *testing.T) { Test(t, Target{Device: "wrong"}) }

func TestFlawlessStreamsPass(t *testing.T) {
	if results, err := runWith(t, "has streams", nil, "order/submissions", "stream/chains", "stream/overlap", "stream/cancel"); err != nil {
		t.Errorf("got %+v, %v", results, err)
	}
}

func TestWrongDriversAreCaught(t *testing.T) {
	for _, c := range []struct{ flaw, check, detail string }{
		{"has no ID", "device/info", "the IDs []"},
		{"opens any path", "device/unknown-path", "opened a device"},
		{"changes its name", "device/reopen", "and is now"},
		{"reorders exports", "executable/exports", "export 0 is fail"},
		{"accepts noise", "executable/damaged", "were accepted"},
		{"panics on noise", "executable/damaged", "DEVICE_LOST"},
		{"fills bytes only", "fill/patterns", "with the bytes 23 ab"},
		{"caps fills", "fill/large", "from byte 1048580"},
		{"copies whole words", "copy/alignments", "a copy from source[0:1]"},
		{"copies whole words", "copy/large", "of source are wrong"},
		{"copies whole words", "copy/from-host", "from host memory"},
		{"ignores barriers", "order/barriers", "are wrong"},
		{"ignores barriers", "dispatch/barriers", "are wrong"},
		{"ignores Z", "dispatch/indirect", "are wrong"},
		{"returns early", "order/submissions", "are wrong"},
		{"drops late commands", "order/many-commands", "from byte 8192"},
		{"reverses constants", "dispatch/arguments", "constants [3 10]"},
		{"has four constants", "dispatch/many-arguments", "of out4 are wrong"},
		{"ignores Z", "dispatch/grids", "the grid [1 1 2]"},
		{"runs workgroups twice", "dispatch/grids", "the grid [1 1 1]"},
		{"overstates its grid", "dispatch/long-grids", "the grid [1 1 70000]"},
		{"keeps commands", "dispatch/reuse", "run 2 of"},
		{"lets work overtake", "stream/chains", "are wrong"},
		{"has one queue for its streams", "stream/overlap", "a copy waited"},
		{"hangs behind cancelled work", "stream/cancel", "process was lost"},
		{"cannot load while busy", "busy/other-methods", "during an Execute"},
		{"ignores cancelling", "busy/cancel", "went on"},
		{"gives exhaustion no code", "failure/out-of-memory", "no room"},
		{"hides failures", "failure/kernel", "yet it succeeded"},
		{"blames the wrong command", "failure/kernel", "put down to mark"},
	} {
		t.Run(c.flaw, func(t *testing.T) {
			results, err := runWith(t, c.flaw, nil, c.check)
			if r := results[0]; r.Outcome != Failed || !strings.Contains(r.Detail, c.detail) || err == nil || !strings.Contains(err.Error(), c.check) {
				t.Errorf("got %+v and %v, want a failure with %q", r, err, c.detail)
			}
		})
	}
}

func TestACrashIsNotHeldAgainstTheNextCheck(t *testing.T) {
	if results, _ := runWith(t, "panics on noise", nil, "executable/damaged", "dispatch/grids"); results[1].Outcome != Passed {
		t.Errorf("got %+v", results)
	}
}

func TestMissingKernelsAreASkip(t *testing.T) {
	results, err := runWith(t, "has a format of its own", nil, "fill/patterns", "dispatch/grids")
	if err != nil || results[0].Outcome != Passed || results[1].Outcome != Skipped || !strings.Contains(results[1].Detail, "unheard-of") {
		t.Errorf("got %+v, %v", results, err)
	}
}

func TestKernelsInAnotherFormatAreAFailure(t *testing.T) {
	results, _ := runWith(t, "", map[string][]byte{"misspelt": {1}}, "dispatch/grids")
	if results[0].Outcome != Failed || !strings.Contains(results[0].Detail, "misspelt") {
		t.Errorf("got %+v", results)
	}
}

func TestUnknownDevice(t *testing.T) {
	if err := Run(t.Context(), Target{Device: "absent"}, func(r Result) { t.Errorf("ran %s", r.Name) }); !errors.Is(err, core.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
