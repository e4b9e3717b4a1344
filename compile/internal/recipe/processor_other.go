//go:build !darwin && !windows

package recipe

import (
	"io"
	"os"
	"regexp"
	"strings"
)

// processorModel also has features that package cpu lacks.
func processorModel() string {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer file.Close()
	const firstProcessorBytes = 8 << 10
	text, _ := io.ReadAll(io.LimitReader(file, firstProcessorBytes))
	first, _, _ := strings.Cut(string(text), "\n\n")
	lasting := regexp.MustCompile(`(?m)^(vendor_id|cpu family|model|flags|Features|CPU implementer|CPU part)\s*:.*$`)
	return strings.Join(lasting.FindAllString(first, -1), "\n")
}
