package cli

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/machine"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/options"
)

const (
	localTask = "local-task"
	localSync = "local-sync"
	vulkan    = "vulkan"
	// usualStack is the CPU drivers' own default, which a request for a smallest size must not lower.
	usualStack = 16 << 20
)

// driverFlag is a flag of the stock tools that sets up the devices of certain drivers.
type driverFlag struct {
	name, usage string
	drivers     []string
	// apply changes a device by the flag's values, of which there is at least one.
	apply func(device *core.DeviceConfig, values []string) error
	// isSwitch means that it is true or false.
	isSwitch bool
}

// driverFlags are applied in this order, so that a later one wins.
func driverFlags() []driverFlag {
	flags := []driverFlag{
		{
			name:    "executable_plugin",
			usage:   "`library` of functions that native kernels import; may be repeated",
			drivers: []string{localTask, localSync},
			apply:   setPaths("executable_plugins"),
		},
		forTask("task_topology_nodes", "NUMA `nodes` on which local-task runs: numbers, or all", setNodes),
		forTask("task_topology_max_group_count", "greatest `number` of local-task workers", withNumber(limitWorkers)),
		forTask("task_topology_cpu_ids", "`processors` for local-task, a worker on each: 0,1,2", setCPUs),
		forTask("task_topology_group_count", "exact `number` of local-task workers", withNumber(setWorkers)),
		forTask("task_worker_spin_us", "`microseconds` that a local-task worker polls before it sleeps", withNumber(setSpin)),
		forTask("task_worker_stack_size", "least `bytes` of stack for a local-task worker", withNumber(setStackSize)),
		{
			name:    "vulkan_libvulkan_search_path",
			usage:   "`path` of Vulkan's loader or its folder; may be repeated",
			drivers: []string{vulkan},
			apply:   setPaths("library_path"),
		},
		vulkanSwitch("vulkan_validation_layers", "turn on Vulkan's validation layers", "validation"),
		vulkanSwitch("vulkan_robust_buffer_access", "keep Vulkan kernels within their bindings", "robust_buffer_access"),
	}
	for _, gpu := range []string{"hip", "cuda"} {
		flags = append(flags, driverFlag{
			name:    gpu + "_dylib_path",
			usage:   "`path` of the " + gpu + " library or its folder; may be repeated",
			drivers: []string{gpu},
			apply:   setPaths("library_path"),
		}, driverFlag{
			name:    gpu + "_default_index",
			usage:   "`index` of the GPU that --device=" + gpu + " means",
			drivers: []string{gpu},
			apply:   withNumber(setDefaultIndex),
		})
	}
	return flags
}

func forTask(name, usage string, apply func(*core.DeviceConfig, []string) error) driverFlag {
	return driverFlag{name: name, usage: usage, drivers: []string{localTask}, apply: apply}
}

func vulkanSwitch(name, usage, option string) driverFlag {
	set := func(device *core.DeviceConfig, values []string) error {
		device.Options[option] = values[len(values)-1]
		return nil
	}
	return driverFlag{name: name, usage: usage, drivers: []string{vulkan}, apply: set, isSwitch: true}
}

func registerDriverFlags(flags *pflag.FlagSet) {
	for _, flag := range driverFlags() {
		if flag.isSwitch {
			flags.Bool(flag.name, false, flag.usage)
		} else {
			flags.StringArray(flag.name, nil, flag.usage)
		}
	}
}

// applyDriverFlags changes the devices, and their fallbacks, by the flags that were given.
func (a *app) applyDriverFlags(flags *pflag.FlagSet, devices []core.DeviceConfig) error {
	for _, flag := range driverFlags() {
		if !flags.Changed(flag.name) {
			continue
		}
		given := flags.Lookup(flag.name).Value
		values := []string{given.String()}
		if repeated, ok := given.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		used, err := flag.applyTo(devices, values)
		if err != nil {
			return invalid("--%s: %w", flag.name, err)
		}
		if !used {
			a.noticeNoEffect(flag.name, "no device uses "+strings.Join(flag.drivers, " or "))
		} else if flag.name == "task_topology_nodes" && values[len(values)-1] == "current" {
			a.noticeNoEffect(flag.name+"=current", "workers may run on any node; give a node's number to confine them")
		}
	}
	return nil
}

func (f driverFlag) applyTo(devices []core.DeviceConfig, values []string) (used bool, err error) {
	for i := range devices {
		device := &devices[i]
		if slices.Contains(f.drivers, driverOf(*device)) {
			own := map[string]string{} // Devices may share the configured map.
			maps.Copy(own, device.Options)
			device.Options = own
			used = true
			if err := f.apply(device, values); err != nil {
				return false, err
			}
		}
		usedByFallback, err := f.applyTo(device.Fallback, values)
		if err != nil {
			return false, err
		}
		used = used || usedByFallback
	}
	return used, nil
}

func driverOf(device core.DeviceConfig) string {
	driver, _, _ := strings.Cut(device.Driver, "://")
	return driver
}

func withNumber(set func(*core.DeviceConfig, int)) func(*core.DeviceConfig, []string) error {
	return func(device *core.DeviceConfig, values []string) error {
		last := values[len(values)-1]
		number, err := strconv.Atoi(last)
		if err != nil || number < 0 {
			return fmt.Errorf("%q is not a whole number from 0 up", last)
		}
		set(device, number)
		return nil
	}
}

func limitWorkers(device *core.DeviceConfig, most int) {
	if most < cmp.Or(len(device.CPUs), runtime.GOMAXPROCS(0)) {
		setWorkers(device, most)
	}
}

// setWorkers leaves the device as it is for a count of zero.
func setWorkers(device *core.DeviceConfig, count int) {
	if count > 0 {
		device.Options["workers"] = strconv.Itoa(count)
	}
}

func setSpin(device *core.DeviceConfig, microseconds int) {
	device.Options["spin"] = fmt.Sprintf("%dus", microseconds)
}

func setStackSize(device *core.DeviceConfig, size int) {
	device.Options["stack_size"] = strconv.Itoa(max(size, usualStack))
}

// setDefaultIndex chooses a GPU for a device whose URI names none.
func setDefaultIndex(device *core.DeviceConfig, index int) {
	if driver, path, _ := strings.Cut(device.Driver, "://"); path == "" {
		device.Driver = fmt.Sprintf("%s://%d", driver, index)
	}
}

// setPaths makes each path absolute, since those of a configured device would start from its file's folder.
func setPaths(option string) func(*core.DeviceConfig, []string) error {
	return func(device *core.DeviceConfig, values []string) error {
		folder, err := os.Getwd()
		var paths []string
		for _, value := range values {
			if value != "" { // As from a variable that is not set. It must not name the working folder.
				paths = append(paths, options.PathFrom(folder, value))
			}
		}
		device.Options[option] = strings.Join(paths, string(os.PathListSeparator))
		return err
	}
}

func setCPUs(device *core.DeviceConfig, values []string) error {
	cpus, err := machine.ParseCPUs(strings.Join(values, ","))
	device.Options["workers"] = strconv.Itoa(len(cpus))
	device.CPUs = slices.Compact(slices.Sorted(slices.Values(cpus)))
	return err
}

func setNodes(device *core.DeviceConfig, values []string) error {
	list := values[len(values)-1]
	if list == "all" || list == "current" {
		return nil
	}
	device.CPUs = nil
	for word := range strings.SplitSeq(list, ",") {
		node, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil {
			return fmt.Errorf("%q is not a list of NUMA nodes, such as 0,1", list)
		}
		cpus, err := machine.NodeCPUs(node)
		if err != nil {
			return err
		}
		device.CPUs = append(device.CPUs, cpus...)
	}
	return nil
}
