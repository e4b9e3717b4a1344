// Package machine reads the facts about processors that the stock tools print. What a system does not tell is zero.
package machine

import (
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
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

// Caches returns the caches of a processor, innermost first.
func Caches(cpu int) []Cache {
	folders, _ := filepath.Glob(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/cache/index*", cpu))
	caches := make([]Cache, len(folders))
	for i, folder := range folders {
		cache := &caches[i]
		cache.Type = read(folder + "/type")
		cache.Level, _ = strconv.Atoi(read(folder + "/level"))
		kibibytes, _ := strconv.Atoi(strings.TrimSuffix(read(folder+"/size"), "K"))
		cache.Size = kibibytes << 10
		for word := range strings.SplitSeq(read(folder+"/shared_cpu_map"), ",") {
			mask, _ := strconv.ParseUint(word, 16, 64)
			cache.Sharing += bits.OnesCount64(mask)
		}
	}
	return caches
}

// MHz returns the clock rate of the first processor.
func MHz() float64 {
	for line := range strings.Lines(read("/proc/cpuinfo")) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "cpu MHz" {
			rate, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
			return rate
		}
	}
	return 0
}

// Scales reports whether the clock rate changes with the load.
func Scales() bool {
	governor := read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
	return governor != "" && governor != "performance"
}

// LoadAverage returns the load over the last 1, 5 and 15 minutes.
func LoadAverage() (load [3]float64) {
	_, _ = fmt.Sscan(read("/proc/loadavg"), &load[0], &load[1], &load[2])
	return load
}

// NodeCPUs returns the processors of a NUMA node.
func NodeCPUs(node int) ([]int, error) {
	list := read(fmt.Sprintf("/sys/devices/system/node/node%d/cpulist", node))
	if list == "" {
		return nil, fmt.Errorf("this machine has no NUMA node %d with processors", node)
	}
	return ParseCPUs(list)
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

func read(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}
