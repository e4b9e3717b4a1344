package recipe

import (
	"slices"
	"strings"
)

// The forms of a graph that a front end can write, from the most rewritten to the least.
const (
	formOffered  = "offered"
	formCPU      = "cpu"
	formGeneric  = "generic"
	formUpgraded = "upgraded"
	formOriginal = "original"
)

// Forms says which forms a front end tells apart.
type Forms int

const (
	// OneForm is for a front end that writes the same for every form.
	OneForm Forms = iota
	// OfferedOrNot is for one that can offer dispatches, and writes the same for every other form.
	OfferedOrNot
	// AllForms is for one that also upgrades the graph and lays out convolutions itself.
	AllForms
)

// Differ reports whether the front end writes something else for one form than for the other.
func (f Forms) Differ(a, b string) bool {
	switch f {
	case OfferedOrNot:
		return (a == formOffered) != (b == formOffered)
	case AllForms:
		return a != b
	}
	return false
}

// Outline turns constants into globals early. Only then does the compiler pack them at compile time, or export them.
const Outline = "--iree-preprocessing-pass-pipeline=builtin.module(iree-flow-outline-constants)"

// The later tiling of --iree-opt-data-tiling fails on dynamic shapes.
const tile = "--iree-opt-experimental-early-data-tiling"

// Recipe is one way to compile a model.
type Recipe struct {
	Name  string
	Form  string
	Flags []string
	// OnRequest is set if it is no fallback, and is tried only by name.
	OnRequest bool
	// LastResort is set if it is worth a try when no optimization can be what failed.
	LastResort bool
}

// For returns a target's recipes, in the order in which to try them. The last ones add no optimization.
func For(target Target, forms Forms) []Recipe {
	generic := Recipe{Name: "generic", Form: formGeneric, Flags: level("O1")}
	lastResorts := []Recipe{{Name: "plain", Form: formUpgraded, LastResort: true}}
	if forms == AllForms { // Upgrading is what most old files need, and what breaks a few.
		lastResorts = append(lastResorts, Recipe{Name: "original", Form: formOriginal, LastResort: true})
	}
	if !target.IsCPU {
		return append([]Recipe{generic, {Name: "generic-o3", Form: formGeneric, Flags: level("O3"), OnRequest: true}}, lastResorts...)
	}

	prepare := Outline
	if forms != AllForms {
		prepare = strings.Replace(Outline, "(", "(util.func(iree-preprocessing-convert-conv-to-channels-last),", 1)
	}
	offered := []Recipe{
		{Name: "offered", Form: formOffered, Flags: level("O1", prepare, tile), OnRequest: !target.HasProvider},
		{Name: "offered-untiled", Form: formOffered, Flags: level("O1", prepare), OnRequest: !target.HasProvider},
	}
	if forms == OneForm {
		offered = nil
	}
	return slices.Concat(offered, []Recipe{
		{Name: "tiled", Form: formCPU, Flags: level("O1", prepare, tile)},
		// Higher levels often pass the compiler's limits on a kernel's stack and vectors.
		{Name: "tiled-o3", Form: formCPU, Flags: level("O3", prepare, tile), OnRequest: true},
		{Name: "late-tiled", Form: formCPU, Flags: level("O3", prepare, "--iree-opt-data-tiling"), OnRequest: true},
		{Name: "im2col", Form: formCPU, Flags: level("O1", prepare, tile, "--iree-global-opt-use-im2col-for-convs"), OnRequest: true},
		{Name: "untiled", Form: formCPU, Flags: level("O1", prepare)},
		{Name: "untiled-o3", Form: formCPU, Flags: level("O3", prepare), OnRequest: true},
		generic,
	}, lastResorts)
}

// Untiled returns the recipe without early data tiling.
func (r Recipe) Untiled() Recipe {
	r.Flags = slices.DeleteFunc(slices.Clone(r.Flags), func(flag string) bool { return flag == tile })
	return r
}

// level keeps the module's checks of shapes, which every level above O0 would drop.
func level(name string, more ...string) []string {
	return append([]string{"--iree-opt-level=" + name, "--iree-opt-strip-assertions=false"}, more...)
}

// Command returns the flags with which to compile, apart from those that name files. Each of the user's replaces ours of
// the same name. If they choose a device, none of the target's are used.
func Command(target Target, r Recipe, user []string) []string {
	ours := []string{
		"--iree-input-demote-f64-to-f32=false", // The module keeps the model's types.
		"--mlir-print-op-on-diagnostic=false",
		"--mlir-elide-elementsattrs-if-larger=16",
		"--mlir-elide-resource-strings-if-larger=64",
	}
	if target.Name == Vulkan {
		target = vulkanTarget(user)
	}
	if !ChoosesDevice(user) {
		ours = append(ours, target.Flags...)
	} else if Has(user, "iree-hal-local-target-device-backends") {
		ours = append(ours, "--iree-hal-target-device=local")
	}
	if Has(user, backendsFlag) { // It is the older way to say the same.
		ours = slices.DeleteFunc(ours, func(flag string) bool { return slices.Contains(localFlags(cpuBackend), flag) })
	}
	ours = append(ours, r.Flags...)
	ours = slices.DeleteFunc(ours, func(flag string) bool { return Has(user, Name(flag)) })
	return append(ours, user...)
}

const (
	cpuBackend   = "llvm-cpu"
	backendsFlag = "iree-hal-target-backends"
)

// deviceChoices returns the values of the flags that say which device or back end to compile for.
func deviceChoices(flags []string) []string {
	var values []string
	for _, flag := range flags {
		if slices.Contains([]string{"iree-hal-target-device", "iree-hal-local-target-device-backends", backendsFlag}, Name(flag)) {
			_, value, _ := strings.Cut(flag, "=")
			values = append(values, value)
		}
	}
	return values
}

// ChoosesCPU reports whether flags choose a device, and that is just what any CPU target chooses.
func ChoosesCPU(flags []string) bool {
	choices := deviceChoices(flags)
	return len(choices) > 0 && !slices.ContainsFunc(choices, func(value string) bool { return value != "local" && value != cpuBackend })
}

// ChoosesDevice reports whether flags choose any other device, and so stand in for a target.
func ChoosesDevice(flags []string) bool { return len(deviceChoices(flags)) > 0 && !ChoosesCPU(flags) }

// Has reports whether one of the flags has the name.
func Has(flags []string, name string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return Name(flag) == name })
}

// Name returns a flag without its dashes and its value.
func Name(flag string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(flag, "-"), "=")
	return name
}
