package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/machine"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

const everyDriver = "all"

// listingFlags are the stock tools' flags that print something instead of running a module.
type listingFlags struct {
	drivers, topologies bool
	devices, details    string
}

func (f *listingFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.drivers, "list_drivers", false, "list the drivers instead")
	flags.StringVar(&f.devices, "list_devices", "", "list the devices of all drivers, or of one `driver`, instead")
	flags.StringVar(&f.details, "dump_devices", "", "the same for a `driver`, with their names")
	flags.BoolVar(&f.topologies, "dump_task_topologies", false, "describe the workers of local-task instead")
	flags.Lookup("list_devices").NoOptDefVal = everyDriver
	flags.Lookup("dump_devices").NoOptDefVal = everyDriver
}

// printListing prints the listing that f asks for, if any, in the layout of the stock tools.
func (a *app) printListing(ctx context.Context, f listingFlags, args []string, config core.Config) (listed bool, err error) {
	if f == (listingFlags{}) {
		return false, nil
	}
	if f.topologies {
		return true, printTopology(ctx, a.stdout, config)
	}
	name := cmp.Or(f.devices, f.details, everyDriver)
	if name == everyDriver && len(args) == 1 { // --list_devices DRIVER
		name = args[0]
	}
	drivers, err := findDrivers(ctx, config, name)
	heavyRule := "# " + strings.Repeat("=", 76)
	lightRule := "# ===" + strings.Repeat("-", 70) + "==="
	if f.drivers {
		fmt.Fprintf(a.stdout,
			"%s\n# Available HAL drivers\n%[1]s\n# Use --list_devices={driver name} to enumerate available devices.\n\n",
			heavyRule)
	}
	for i, driver := range drivers {
		switch {
		case f.drivers:
			fmt.Fprintf(a.stdout, "%16s: %s\n", driver.Name, driver.Info.Summary)
		case f.devices != "":
			for _, device := range driver.Devices {
				fmt.Fprintf(a.stdout, "%s://%s\n", driver.Name, device.Path)
			}
		default:
			if i > 0 {
				fmt.Fprintln(a.stdout)
			}
			fmt.Fprintf(a.stdout, "%s\n# Enumerated devices for driver '%s'\n%[1]s\n\n", heavyRule, driver.Name)
			for _, device := range driver.Devices {
				fmt.Fprintf(a.stdout, "%s\n# --device=%s://%s\n#   %s\n%[1]s\n", lightRule, driver.Name, device.Path, device.Name)
			}
		}
	}
	return true, err
}

// findDrivers returns every driver, or the one of that name provided that it can be used.
func findDrivers(ctx context.Context, config core.Config, name string) ([]core.Plugin, error) {
	drivers := slices.DeleteFunc(core.Discover(ctx, config), func(p core.Plugin) bool { return p.Provider })
	slices.SortStableFunc(drivers, func(a, b core.Plugin) int { return strings.Compare(a.Name, b.Name) })
	if name == everyDriver {
		return drivers, nil
	}
	var names []string
	for _, driver := range drivers {
		names = append(names, driver.Name)
		if driver.Name == name {
			return []core.Plugin{driver}, driver.Err
		}
	}
	return nil, status.Errorf(status.NotFound, "there is no driver %q; %s", name, spell.Hint(name, names))
}

// printTopology describes the workers that the first local-task device really has.
func printTopology(ctx context.Context, w io.Writer, config core.Config) error {
	device := core.DeviceConfig{Driver: localTask}
	if i := slices.IndexFunc(config.Devices, func(d core.DeviceConfig) bool { return driverOf(d) == localTask }); i >= 0 {
		device = config.Devices[i]
	}
	config.Devices = []core.DeviceConfig{device}
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return err
	}
	defer runtime.Close()
	workers := max(runtime.Devices()[0].Status().Info.Concurrency, 1)
	processors := "any"
	first := 0
	if len(device.CPUs) > 0 {
		var numbers []string
		for _, cpu := range device.CPUs {
			numbers = append(numbers, strconv.Itoa(cpu))
		}
		processors = "any of " + strings.Join(numbers, ", ")
		first = device.CPUs[0]
	}
	sizes := map[int]int{}
	for _, cache := range machine.Caches(first) {
		if cache.Type != "Instruction" {
			sizes[cache.Level] = cache.Size
		}
	}
	fmt.Fprintf(w, "%s\n# topology[0]: %d worker groups\n%[1]s\n#\n", "# ==="+strings.Repeat("-", 72)+"===", workers)
	for i := range workers {
		fmt.Fprintf(w,
			"# group[%d]: 'worker-%[1]d'\n#      processor: %s\n#       affinity: (unspecified)\n#  caches: l1d=%d, l2d=%d\n#\n",
			i, processors, sizes[1], sizes[2])
	}
	return nil
}
