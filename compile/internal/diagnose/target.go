package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/gputarget"
)

var (
	unknownGPU = regexp.MustCompile(`missing GPU target in #hal|Unknown (ROCM|HIP) target`)
	chipFlag   = regexp.MustCompile(`^--?iree-(?:cuda|rocm|hip)-target=(.*)$`)
	// An older release fails to parse the Vulkan device that we spell out, or does not find its description.
	spelledVulkan = regexp.MustCompile(`^--iree-hal-target-device=#hal.device.target<"vulkan".*<arch = "portable"`)
	unreadVulkan  = regexp.MustCompile(`failed to parse target spec prefix|missing GPU target in #hal`)
)

// Target explains a run with flags that name a GPU which the compiler does not know, and returns nil for any other.
func Target(output string, flags []string) *Problem {
	if slices.ContainsFunc(flags, spelledVulkan.MatchString) && unreadVulkan.MatchString(output) {
		return &Problem{Cause: BadFlag, Chip: "vulkan", What: "the compiler cannot read the description of the Vulkan device"}
	}
	var chip string
	for _, flag := range flags {
		if match := chipFlag.FindStringSubmatch(flag); match != nil {
			chip = match[1]
		}
	}
	if chip == "" || !unknownGPU.MatchString(output) {
		return nil
	}
	return &Problem{Cause: BadFlag, Chip: chip, What: "the compiler has no target " + chip, Advice: targetAdvice(chip)}
}

func targetAdvice(chip string) string {
	if !gputarget.IsChip(chip) {
		return "name a chip, such as gfx942 or sm_80"
	}
	nearest, err := gputarget.Nearest(chip)
	switch {
	case err != nil:
		return err.Error()
	case nearest.Name == chip:
		return "use compiler 3.14, which `ireerun compile --install` gets, in place of the one on PATH"
	}
	advice := []string{"compile with --device=" + nearest.Name + " and no target flags"}
	if nearest.Variable != "" {
		advice = append(advice, "run the module with "+nearest.Variable)
	}
	return strings.Join(advice, ", and ")
}
