package processor

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Cores is how many threads can compute at full speed, up to limit: one for each physical core that the process may run
// on, or fewer if its cgroup's quota would not keep them all running.
func Cores(limit int) int { return cores(os.DirFS("/"), allowedProcessors(), limit) }

func cores(root fs.FS, allowed []int, limit int) int {
	limit = int(max(1, math.Round(min(float64(limit), quota(root)))))
	distinct := map[string]bool{}
	for _, cpu := range allowed {
		if len(distinct) == limit {
			break
		}
		number := strconv.Itoa(cpu)
		siblings := text(root, "sys/devices/system/cpu/cpu"+number+"/topology/thread_siblings_list")
		if siblings == "" {
			siblings = number
		}
		distinct[siblings] = true
	}
	return max(1, len(distinct))
}

// quota is the lowest limit, in cores, on the process's cgroup and those above it.
func quota(root fs.FS) float64 {
	lowest := math.Inf(1)
	for line := range strings.SplitSeq(text(root, "proc/self/cgroup"), "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, ownGroup := fields[1], fields[2]
		if controllers != "" && !slices.Contains(strings.Split(controllers, ","), "cpu") {
			continue
		}
		for group := path.Join("/", ownGroup); ; group = path.Dir(group) {
			lowest = min(lowest, groupQuota(root, controllers, group))
			if group == "/" {
				break
			}
		}
	}
	return lowest
}

// groupQuota reads one group, of cgroup version 2 if it names no controllers.
func groupQuota(root fs.FS, controllers, group string) float64 {
	folder := path.Join("sys/fs/cgroup", controllers, group)
	var allowance, period string
	if controllers == "" {
		allowance, period, _ = strings.Cut(text(root, folder+"/cpu.max"), " ")
	} else {
		allowance = text(root, folder+"/cpu.cfs_quota_us")
		period = text(root, folder+"/cpu.cfs_period_us")
	}
	numerator, _ := strconv.Atoi(allowance)
	denominator, _ := strconv.Atoi(period)
	if numerator <= 0 || denominator <= 0 {
		return math.Inf(1)
	}
	return float64(numerator) / float64(denominator)
}

// text returns a file's content, or "" where the system does not have it.
func text(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}
