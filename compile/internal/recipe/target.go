// Package recipe knows the compiler's flags: those for each target, and the sets of optimizations to try on it.
package recipe

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/gputarget"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Host is the target that uses all that this machine's processor has.
const Host = "host"

// Target is what a module is compiled for.
type Target struct {
	Name  string
	Flags []string
	IsCPU bool
	// HasProvider is set if the stock provider has kernels for every processor that can run it.
	HasProvider bool
}

// ParseTarget takes one of the names in docs/compiling.md, or "" for the host.
func ParseTarget(name string) (Target, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	switch dashed := strings.ReplaceAll(name, "_", "-"); dashed {
	case "", Host, "cpu":
		return cpuTarget(Host, "", Host), nil
	case "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4":
		return cpuTarget(dashed, "x86_64", dashed), nil
	case "amd64":
		return ParseTarget("x86-64")
	case "arm64", "aarch64":
		return cpuTarget("arm64", "aarch64", "generic"), nil
	case "vmvx":
		return Target{Name: name, Flags: localFlags("vmvx")}, nil
	case Vulkan:
		return vulkanTarget(nil), nil
	}
	if gputarget.IsAMD(name) { // No other target's code runs on it as it is, and the compiler at hand may know it.
		return gpuTarget(gputarget.AMD(name)), nil
	}
	if gputarget.IsChip(name) {
		nearest, err := gputarget.Nearest(name)
		return gpuTarget(nearest), err
	}
	names := []string{Host, "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "arm64", "vmvx", Vulkan, "gfx942", "sm_80"}
	return Target{}, status.Errorf(status.InvalidArgument, "there is no target %q; %s", name, spell.Hint(name, names))
}

func localFlags(backend string) []string {
	return []string{"--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=" + backend}
}

func cpuTarget(name, architecture, processor string) Target {
	flags := append(localFlags(cpuBackend), "--iree-llvmcpu-target-cpu="+processor)
	if architecture != "" {
		flags = append(flags, "--iree-llvmcpu-target-triple="+architecture+"-unknown-linux-gnu")
	}
	hasAVX2 := name == "x86-64-v3" || name == "x86-64-v4" || name == Host && cpu.X86.HasAVX2 && cpu.X86.HasFMA
	return Target{Name: name, Flags: flags, IsCPU: true, HasProvider: hasAVX2}
}

func gpuTarget(target gputarget.Target) Target { return Target{Name: target.Name, Flags: target.Flags} }

// Portable returns the target to try if the compiler lacks t. It is false if there is none.
func (t Target) Portable() (Target, bool) {
	if t.Name == Vulkan {
		return defaultVulkan(), true
	}
	portable, ok := gputarget.Portable(t.Name)
	return gpuTarget(portable), ok
}

// TargetOf returns the name of the best target for an open device, or "" if it runs none of them.
func TargetOf(device hal.DeviceInfo) string {
	hasFormat := func(prefix string) bool {
		return slices.ContainsFunc(device.Formats, func(format string) bool { return strings.HasPrefix(format, prefix) })
	}
	chip, _, _ := strings.Cut(device.Architecture, ":") // AMD's names go on with features.
	switch {
	case gputarget.IsChip(chip):
		return gputarget.WithinDriver(chip, device.Queries["cuda.device"]["driver_version"])
	case hasFormat("embedded-elf-"):
		return Host
	case hasFormat("vulkan-spirv-"):
		return Vulkan
	case hasFormat("vmvx-"):
		return "vmvx"
	}
	return ""
}

// Processor describes this machine's processor as far as it matters to code that is compiled for it.
func Processor() string { return fmt.Sprint(runtime.GOARCH, cpu.X86, cpu.ARM64) + processorModel() }
