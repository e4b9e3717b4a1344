package loader_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/loader"
	"github.com/ireerun/ireerun/sdk/conformance"
)

// ableVariable names testdata/able.c as a DLL, since no compiler runs under Wine. To build it:
//
//	x86_64-w64-mingw32-gcc -O2 -shared -static -pthread -Isdk/c plugins/loader/testdata/able.c -o able.dll
const ableVariable = "TEST_ABLE_DLL"

func ableDLL(t *testing.T) []byte {
	if os.Getenv(ableVariable) == "" {
		t.Skip("this test needs a DLL in " + ableVariable)
	}
	return read(t, os.Getenv(ableVariable))
}

// install returns the path of the driver named slate, in a folder of its own.
func install(t *testing.T, contents []byte) string {
	path := filepath.Join(t.TempDir(), "libireerun-driver-slate.dll")
	if err := os.WriteFile(path, contents, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestADLLConforms(t *testing.T) {
	folder := filepath.Dir(install(t, ableDLL(t)))
	kernels := map[string][]byte{"slate-text-v1": read(t, "../../examples/c-driver/conformance.slate")}
	for _, abilities := range []string{"queues streams allocate pin", "allocate import"} {
		device := core.DeviceConfig{Driver: "slate", Env: []string{"ABILITIES=" + abilities}}
		config := core.Config{PluginDirs: []string{folder}, Devices: []core.DeviceConfig{device}}
		err := conformance.Run(t.Context(), conformance.Target{Config: config, Kernels: kernels}, func(result conformance.Result) {
			if result.Outcome != conformance.Passed {
				t.Errorf("with %s, %s %s: %s", abilities, result.Name, result.Outcome, result.Detail)
			}
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestAFileThatIsNoFittingDLLIsExplained(t *testing.T) {
	dll := ableDLL(t)
	const headerOffset, machineOffset = 0x3c, 4
	for32Bits := bytes.Clone(dll)
	binary.LittleEndian.PutUint16(for32Bits[binary.LittleEndian.Uint32(dll[headerOffset:])+machineOffset:], 0x14c)
	for _, c := range []struct {
		contents []byte
		code     error
		want     string
	}{
		{[]byte("\x7fELF"), hal.InvalidArgument, "it is not a DLL"},
		{dll[:len(dll)/8], hal.InvalidArgument, "copy it again"},
		{for32Bits, hal.Incompatible, "64-bit compiler"},
		{read(t, os.Args[0]), hal.InvalidArgument, "it is a program"},
	} {
		if _, err := loader.Load(install(t, c.contents)); !errors.Is(err, c.code) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
