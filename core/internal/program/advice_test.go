package program

import (
	"runtime"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/platform"
)

func TestAdviceFitsTheFormat(t *testing.T) {
	host, runsKernels := cpuTargets[runtime.GOARCH]
	if !runsKernels {
		t.Skip("this processor runs no kernels")
	}
	foreign := map[string]string{"elf": "dll", "dll": "dylib", "dylib": "elf"}[platform.LibraryFormat()]
	for _, c := range []struct {
		kind, format string
		kindGiven    bool
		want         string
	}{
		{"local", "static", true, "without --iree-llvmcpu-link-static"},
		{"local", "static", false, "without --iree-llvmcpu-link-static"},
		{"local", "embedded-elf-riscv_64", true, host.triple},
		{"local", "embedded-elf-riscv_64", false, host.triple},
		{"local", "system-" + foreign + "-" + host.architecture, true, "without --iree-llvmcpu-link-embedded=false"},
		{"local", "system-" + platform.LibraryFormat() + "-" + host.architecture, true, "--iree-llvmcpu-target-cpu=host"},
		{"local", "system-" + platform.LibraryFormat() + "-riscv_64", true, host.triple},
		{"local", "system-wasm-wasm_32", true, host.triple},
		{"", "embedded-elf-" + host.architecture, true, "--iree-llvmcpu-target-cpu=host"},
		{"local", "embedded-elf-" + host.architecture, false, "--device=local-task"},
		{"cuda", "cuda-nvptx-fb", false, "--device=cuda"},
		{"vulkan", "vulkan-spirv-fb", false, "--device=vulkan"},
		{"vulkan", "vulkan-spirv-bda-v1", true, "bufferDeviceAddress"},
		{"vulkan", "vulkan-spirv-fb-ptr", true, "without --iree-vulkan-experimental-indirect-bindings"},
		{"metal", "metal-msl-fb", false, "comes with no metal driver"},
	} {
		if got := adviceFor(c.kind, c.format, c.kindGiven); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
