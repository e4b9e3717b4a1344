//go:build linux

package processor

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestCores(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	const groups, v1 = "proc/self/cgroup", "sys/fs/cgroup/cpu,cpuacct/"
	for name, c := range map[string]struct {
		allowed     []int
		files       map[string]string
		limit, want int
	}{
		"siblings count once": {all, nil, 64, 4},
		"one core's siblings": {[]int{1, 5}, nil, 64, 1},
		"no topology":         {[]int{20, 21, 22}, nil, 64, 3},
		"no affinity":         {nil, nil, 64, 1},
		"limit":               {all, nil, 3, 3},
		"no quota":            {all, map[string]string{groups: "0::/a", "sys/fs/cgroup/a/cpu.max": "max 100000"}, 64, 4},
		"small quota":         {all, map[string]string{groups: "0::/", "sys/fs/cgroup/cpu.max": "10000 100000"}, 64, 1},
		"parent's quota": {all, map[string]string{
			groups: "0::/a/b", "sys/fs/cgroup/a/cpu.max": "200000 100000", "sys/fs/cgroup/a/b/cpu.max": "300000 100000",
		}, 64, 2},
		"version 1 in a container": {all, map[string]string{
			groups: "3:cpuset:/\n2:cpu,cpuacct:/docker/x", v1 + "cpu.cfs_quota_us": "280000", v1 + "cpu.cfs_period_us": "100000",
		}, 64, 3},
	} {
		root := fstest.MapFS{}
		for _, cpu := range all {
			path := fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)
			root[path] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", cpu%4, cpu%4+4)}
		}
		for path, content := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		if got := cores(root, c.allowed, c.limit); got != c.want {
			t.Errorf("%s: got %d cores, want %d", name, got, c.want)
		}
	}
}

func TestFeaturesAgreeWithLinux(t *testing.T) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil || runtime.GOARCH != "amd64" {
		t.Skip("this compares with the flags that Linux lists for x86-64")
	}
	plain := strings.NewReplacer("_", "", ".", "", "-", "")
	flags := strings.Fields(strings.ReplaceAll(plain.Replace(string(info)), " pni ", " sse3 "))
	for _, feature := range Host().Features {
		listed := slices.Contains(flags, plain.Replace(feature.Name))
		refused := listed && strings.HasPrefix(feature.Name, "amx") // A sandbox may withhold the permission.
		if listed != feature.Present && !refused {
			t.Errorf("%s: present %v, listed %v", feature.Name, feature.Present, listed)
		}
	}
}
