package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/offer"
	"github.com/ireerun/ireerun/internal/status"
)

// inventory is what this machine offers.
type inventory struct {
	Drivers    []pluginReport `json:"drivers"`
	Providers  []pluginReport `json:"providers"`
	Configured []deviceReport `json:"configured_devices"`
}

// deviceReport is what came of opening a configured device.
type deviceReport struct {
	Name string `json:"name"`
	// Driver is the one in use, which FellBack explains if it is not the first choice.
	Driver      string          `json:"driver,omitempty"`
	FellBack    string          `json:"fell_back,omitempty"`
	Available   bool            `json:"available"`
	Reason      string          `json:"reason,omitempty"`
	MemoryLimit int64           `json:"memory_limit,omitempty"`
	Info        *hal.DeviceInfo `json:"info,omitempty"`
}

type pluginReport struct {
	hal.DriverInfo
	// Path is empty for a plugin that is built in.
	Path      string          `json:"path,omitempty"`
	Protocol  int             `json:"protocol,omitempty"`
	Available bool            `json:"available"`
	Reason    string          `json:"reason,omitempty"`
	Devices   []hal.Listing   `json:"devices"`
	Default   *hal.DeviceInfo `json:"default_device,omitempty"`
}

func (a *app) devicesCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "devices",
		Short: "List the drivers, providers and devices, and why any is unavailable",
		Long: `Start every driver and microkernel provider that can be found, side by side, and list what each offers.
Each driver's default device is opened, to describe it; --list_devices only lists them.
One that is broken, or slower than its start_timeout, is listed with the reason.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			found, err := a.takeInventory(command.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(a.stdout, found)
			}
			return found.print(a.stdout)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// takeInventory asks every plugin, and opens every configured device, side by side.
func (a *app) takeInventory(ctx context.Context) (inventory, error) {
	settings, err := a.loadSettings()
	if err != nil {
		return inventory{}, err
	}
	search, err := settings.Runtime(localTask)
	if err != nil {
		return inventory{}, err
	}
	a.showPluginOutput(&search)
	names := settings.DeviceNames()
	found := inventory{Drivers: []pluginReport{}, Providers: []pluginReport{}, Configured: make([]deviceReport, len(names))}
	var probes sync.WaitGroup
	for i, name := range names {
		device, err := settings.Runtime(name)
		a.showPluginOutput(&device)
		search.Devices = append(search.Devices, device.Devices...) // A driver may need their options to find its library.
		probes.Go(func() {
			report := &found.Configured[i]
			report.Name = name
			if err == nil {
				err = report.probe(ctx, device)
			}
			report.Available = err == nil
			if err != nil {
				report.Reason = err.Error()
			}
		})
	}
	found.addPlugins(core.Discover(ctx, search))
	probes.Wait()
	return found, status.FromContext(ctx)
}

func (r *deviceReport) probe(ctx context.Context, config core.Config) error {
	r.Driver = config.Devices[0].Driver
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return err
	}
	defer runtime.Close()
	s := runtime.Devices()[0].Status()
	r.Driver = s.Driver
	r.MemoryLimit = s.MemoryLimit
	r.Info = &s.Info
	if s.FellBack != nil {
		r.FellBack = s.FellBack.Error()
	}
	return nil
}

func (found *inventory) addPlugins(plugins []core.Plugin) {
	for _, plugin := range plugins {
		report := pluginReport{
			DriverInfo: plugin.Info,
			Path:       plugin.Path,
			Protocol:   plugin.Protocol,
			Available:  plugin.Err == nil,
			Devices:    append([]hal.Listing{}, plugin.Devices...),
			Default:    plugin.Default,
		}
		report.Name = plugin.Name
		if plugin.Path == "" {
			report.Version = cmp.Or(report.Version, release())
		}
		if plugin.Err != nil {
			report.Reason = plugin.Err.Error()
		}
		if plugin.Provider {
			found.Providers = append(found.Providers, report)
		} else {
			found.Drivers = append(found.Drivers, report)
		}
	}
}

func (found *inventory) print(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, driver := range found.Drivers {
		driver.print(out, "Driver")
	}
	for _, provider := range found.Providers {
		provider.Devices = nil // A provider works beside a driver's device.
		provider.print(out, "Provider")
	}
	for _, device := range found.Configured {
		device.print(out)
	}
	return out.Flush()
}

func (r *deviceReport) print(w io.Writer) {
	fmt.Fprintln(w, printable("Configured device "+r.Name))
	if r.Driver != "" {
		printSection(w, "  driver", []string{r.Driver})
	}
	if r.FellBack != "" {
		printSection(w, "  fell back", strings.Split(r.FellBack, "\n"))
	}
	if r.Available {
		printSection(w, "  memory", []string{humanize.IBytes(uint64(r.MemoryLimit)) + " at most"})
		printSection(w, "  limits", []string{describeLimits(r.Info)})
	} else {
		printSection(w, "  unavailable", strings.Split(r.Reason, "\n"))
	}
	fmt.Fprintln(w)
}

func (p pluginReport) print(w io.Writer, kind string) {
	section := func(title string, lines ...string) { printSection(w, "  "+title, lines) }
	fmt.Fprintln(w, printable(strings.TrimSuffix(fmt.Sprintf("%s %s: %s", kind, p.Name, p.Summary), ": ")))
	origin := cmp.Or(p.Path, "built in")
	if p.Protocol != 0 {
		origin += fmt.Sprintf(", version %s, protocol %d", cmp.Or(p.Version, "not given"), p.Protocol)
	}
	section("plugin", origin)
	if !p.Available {
		section("unavailable", strings.Split(p.Reason, "\n")...)
	}
	section("devices", each(p.Devices, func(d hal.Listing) string { return fmt.Sprintf("%s://%s  %s", p.Name, d.Path, d.Name) })...)
	if p.Default != nil {
		section("formats", strings.Join(p.Default.Formats, ", "))
		section("limits", describeLimits(p.Default))
	}
	var offers []string
	for _, kernel := range p.Kernels {
		if name, ok := offer.Parse(kernel.Name); ok {
			offers = append(offers, name)
		}
	}
	if imports := len(p.Kernels) - len(offers); imports > 0 {
		section("kernels", fmt.Sprintf("%d for VMVX; --json lists them", imports))
	}
	section("takes over", offers...)
	section("options", each(p.Options, func(o hal.Option) string {
		return fmt.Sprintf("%s (%s): %s", o.Name, strings.TrimSuffix(string(o.Kind)+", default "+o.Default, ", default "), o.Help)
	})...)
	fmt.Fprintln(w)
}

func describeLimits(device *hal.DeviceInfo) string {
	limits := device.Limits
	var parts []string
	add := func(limited bool, format string, args ...any) {
		if limited {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(device.Concurrency > 0, "%s at once", count(device.Concurrency, "workgroup"))
	add(device.MemoryBytes > 0, "%s of memory", humanize.IBytes(uint64(device.MemoryBytes)))
	add(limits.Grid != [3]uint32{}, "grid %v", limits.Grid)
	add(limits.GridThreads != [3]uint64{}, "threads in a grid %v", limits.GridThreads)
	add(limits.Block != [3]uint32{}, "block %v", limits.Block)
	add(limits.BlockThreads > 0, "%d threads in a block", limits.BlockThreads)
	add(limits.SharedMemory > 0, "%s of shared memory", humanize.IBytes(uint64(limits.SharedMemory)))
	add(limits.Bindings > 0, "%d bindings", limits.Bindings)
	add(limits.Constants > 0, "%d constants", limits.Constants)
	return cmp.Or(strings.Join(parts, ", "), "none stated")
}
