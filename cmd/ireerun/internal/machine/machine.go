// Package machine reads the facts about processors that the stock tools print. What a system does not tell is zero.
package machine

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
)

// MaxCPUs is one more than the highest processor number that is handled.
const MaxCPUs = 1024

// Cache is one cache of a processor, under Google Benchmark's names.
type Cache struct {
	Type    string `json:"type"`
	Level   int    `json:"level"`
	Size    int    `json:"size"`
	Sharing int    `json:"num_sharing"`
}

// Scales reports whether the clock rate changes with the load.
func Scales() bool {
	governor := read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
	return governor != "" && governor != "performance"
}

// LoadAverage returns the load over the last 1, 5 and 15 minutes. It is empty if the system does not tell.
func LoadAverage() []float64 {
	load := make([]float64, 3)
	if _, err := fmt.Sscan(read("/proc/loadavg"), &load[0], &load[1], &load[2]); err != nil {
		return load[:0]
	}
	return load
}

func errNoNode(node int) error {
	return fmt.Errorf("this machine has no NUMA node %d with processors", node)
}

// ParseCPUs reads a list of processors as Linux writes it: 0-3,8.
func ParseCPUs(list string) ([]int, error) {
	var cpus []int
	for word := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(word), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		valid := firstErr == nil && lastErr == nil && first <= last && last < MaxCPUs
		if !valid || len(cpus) > MaxCPUs {
			return nil, fmt.Errorf("%q is not a list of processors below %d, such as 0-3,8", list, MaxCPUs)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// read returns one of Linux's files of facts, and nothing on another system.
func read(path string) string {
	if runtime.GOOS != "linux" {
		return ""
	}
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}
