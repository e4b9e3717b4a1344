//go:build !windows

package machine

import (
	"fmt"
	"math/bits"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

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

// NodeCPUs returns the processors of a NUMA node.
func NodeCPUs(node int) ([]int, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%s does not tell of NUMA nodes", runtime.GOOS)
	}
	list := read(fmt.Sprintf("/sys/devices/system/node/node%d/cpulist", node))
	if list == "" {
		return nil, errNoNode(node)
	}
	return ParseCPUs(list)
}
