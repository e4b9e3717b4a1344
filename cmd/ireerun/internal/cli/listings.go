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

// printListing prints the listing that f asks for in the layout of the stock tools.
func (a *app) printListing(ctx context.Context, f listingFlags, flags *pflag.FlagSet, args []string, config core.Config) error {
	if !f.topologies {
		config.Devices = append(config.Devices, a.otherDevices()...)
	}
	if err := a.applyDriverFlags(flags, config.Devices); err != nil {
		return err
	}
	if f.topologies {
		return printTopology(ctx, a.stdout, config)
	}
	name := cmp.Or(f.devices, f.details, everyDriver)
	if name == everyDriver && len(args) == 1 { // --list_devices DRIVER
		name = args[0]
	}
	drivers, err := findDrivers(ctx, config, name, !f.drivers)
	if ctx.Err() != nil {
		return status.FromContext(ctx)
	}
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
	if name == everyDriver {
		a.noticeFailures(drivers)
	}
	return err
}

// otherDevices returns devices whose settings a listing should heed although no module would run on them:
// those that are configured, and one for each GPU driver, to which flags such as --hip_dylib_path apply.
func (a *app) otherDevices() []core.DeviceConfig {
	var devices []core.DeviceConfig
	if settings, err := a.sharedSettings(); err == nil {
		for _, name := range settings.DeviceNames() {
			configured, _ := settings.Runtime(name) // One whose driver is not installed has nothing to list.
			devices = append(devices, configured.Devices...)
		}
	}
	return append(devices, core.DeviceConfig{Driver: "hip"}, core.DeviceConfig{Driver: "cuda"}, core.DeviceConfig{Driver: vulkan})
}

// noticeFailures gives the start of each driver's error, so that none is left out of a listing in silence.
func (a *app) noticeFailures(drivers []core.Plugin) {
	for _, driver := range drivers {
		if driver.Err != nil {
			cause, _, _ := strings.Cut(driver.Err.Error(), "\n")
			cause, _, _ = strings.Cut(cause, ";")
			a.notice(printable(fmt.Sprintf("%s lists no device: %s; --list_devices=%[1]s says more", driver.Name, cause)))
		}
	}
}

// findDrivers returns every driver, or the one of that name provided that it can be used.
func findDrivers(ctx context.Context, config core.Config, name string, withDevices bool) ([]core.Plugin, error) {
	if name != everyDriver {
		return findDriver(ctx, config, name)
	}
	var drivers []core.Plugin
	if withDevices {
		drivers = core.ListDevices(ctx, config)
	} else {
		drivers = core.ListDrivers(ctx, config)
	}
	slices.SortStableFunc(drivers, func(a, b core.Plugin) int { return strings.Compare(a.Name, b.Name) })
	return drivers, nil
}

func findDriver(ctx context.Context, config core.Config, name string) ([]core.Plugin, error) {
	if found := core.ListDevices(ctx, config, name); len(found) > 0 {
		return found, found[0].Err
	}
	names := each(core.ListDrivers(ctx, config), func(driver core.Plugin) string { return driver.Name })
	slices.Sort(names)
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
