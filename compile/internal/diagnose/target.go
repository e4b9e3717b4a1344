package diagnose

import (
	"regexp"
	"strings"

	"github.com/ireerun/ireerun/internal/gputarget"
)

var (
	unknownGPU = regexp.MustCompile(`missing GPU target in #hal|Unknown (ROCM|HIP) target`)
	chipFlag   = regexp.MustCompile(`^--?iree-(?:cuda|rocm|hip)-target=(.*)$`)
)

// Target explains a run with flags that name a GPU which the compiler does not know, and returns nil for any other.
func Target(output string, flags []string) *Problem {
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
