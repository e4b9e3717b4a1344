// Package gputarget knows which GPUs compiler 3.14 has a target for, and what to compile for on any other.
package gputarget

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/internal/status"
)

var (
	// An AMD chip's name is its major version, and then a digit each for its minor version and its stepping.
	amdChip    = regexp.MustCompile(`^gfx([0-9]{1,2})([0-9a-f])([0-9a-f])$`)
	nvidiaChip = regexp.MustCompile(`^sm_([0-9]{2,3})[af]?$`)

	// Both lists rise. scripts/gpu-mock-suite checks them against the compiler.
	amdTargets   = strings.Fields("gfx908 gfx90a gfx942 gfx950 gfx1100 gfx1101 gfx1103 gfx1150 gfx1151 gfx1200 gfx1201 gfx1250")
	nvidiaLevels = []int{60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 120, 121}

	// amdStandIns has the chips that the compiler lacks, but that share the instruction set of one that it has.
	amdStandIns = map[string]string{"gfx1102": "gfx1100", "gfx1152": "gfx1150", "gfx1153": "gfx1150"}
)

// Target is what the compiler is told for a chip.
type Target struct {
	Name  string
	Flags []string
	// Variable is a NAME=VALUE without which the chip does not take the module. It is usually empty.
	Variable string
}

// IsChip reports whether a name has the form of an AMD or an NVIDIA chip's.
func IsChip(name string) bool { return IsAMD(name) || nvidiaChip.MatchString(name) }

// IsAMD reports whether a name has the form of an AMD chip's.
func IsAMD(name string) bool { return amdChip.MatchString(name) }

// Nearest returns the best target whose code runs on a chip, or an error that says why there is none.
func Nearest(chip string) (Target, error) {
	if match := nvidiaChip.FindStringSubmatch(chip); match != nil {
		level, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
		return nearestNVIDIA(level)
	}
	if slices.Contains(amdTargets, chip) {
		return AMD(chip), nil
	}
	if standIn, ok := amdStandIns[chip]; ok {
		target := AMD(standIn)
		version := amdChip.FindStringSubmatch(standIn)[1:]
		target.Variable = "HSA_OVERRIDE_GFX_VERSION=" + strings.Join(version, ".")
		return target, nil
	}
	if IsAMD(chip) {
		return Target{}, status.Errorf(status.InvalidArgument,
			"compiler 3.14 has no target whose code runs on %s, only %s; use a compiler that has, or the vulkan driver",
			chip, strings.Join(amdTargets, ", "))
	}
	return Target{}, status.Errorf(status.InvalidArgument, "%q is no AMD or NVIDIA chip", chip)
}

// AMD returns the target for exactly that chip, whether or not the compiler has it.
func AMD(chip string) Target {
	return Target{Name: chip, Flags: []string{"--iree-hal-target-device=hip", "--iree-rocm-target=" + chip}}
}

// nearestNVIDIA relies on the GPU's driver, which compiles code for an older level on a newer chip.
func nearestNVIDIA(wanted int) (Target, error) {
	for _, level := range slices.Backward(nvidiaLevels) {
		if level <= wanted {
			name := fmt.Sprintf("sm_%d", level)
			return Target{Name: name, Flags: []string{"--iree-hal-target-device=cuda", "--iree-cuda-target=" + name}}, nil
		}
	}
	return Target{}, status.Errorf(status.InvalidArgument,
		"sm_%d is older than sm_%d, the oldest that the compiler knows; use a newer GPU, or the vulkan driver", wanted, nvidiaLevels[0])
}

// Portable returns what to try if a compiler lacks a target, as one before 3.14 may. It is false if there is nothing.
func Portable(target string) (Target, bool) {
	const knownToAll = 86
	match := nvidiaChip.FindStringSubmatch(target)
	if match == nil {
		return Target{}, false
	}
	level, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
	portable, _ := nearestNVIDIA(knownToAll)
	return portable, level > knownToAll
}

// WithinDriver returns an NVIDIA chip's name, or that of an older target if the CUDA driver cannot read the code of the
// nearest. A version is such as 12040 for 12.4, or 0 if it is not known.
func WithinDriver(chip string, driverVersion int64) string {
	// Code for sm_89 is PTX 8.4. A chip that gets a later target has no driver too old for that target.
	const readsSM89 = 12040
	portable, isOlder := Portable(chip)
	if isOlder && driverVersion != 0 && driverVersion < readsSM89 {
		return portable.Name
	}
	return chip
}

// Advice says how to get a module that runs on a chip.
func Advice(chip string) string {
	if !IsChip(chip) {
		return "compile it for " + chip
	}
	target, err := Nearest(chip)
	if err != nil {
		return err.Error()
	}
	advice := "compile it with " + strings.Join(target.Flags, " ")
	if target.Name != chip {
		advice += ", the nearest that compiler 3.14 knows"
	}
	if target.Variable != "" {
		advice += ", and run it with " + target.Variable
	}
	return advice
}
