package core

import (
	"context"
	"slices"
	"sync"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
)

// Plugin is what [Discover] learnt of a driver or a microkernel provider.
type Plugin struct {
	Name     string
	Provider bool
	// Path is the binary, or empty for an embedded plugin.
	Path string
	// Protocol is the version of the plugin protocol that was agreed, or 0 if the plugin did not start.
	Protocol int
	Info     hal.DriverInfo
	Devices  []hal.Listing
	// Default describes the default device, or is nil if that was not opened.
	Default *hal.DeviceInfo
	// Err says why the plugin or its devices cannot be used.
	Err error
}

// Discover starts every plugin that config can find, side by side, asks each what it offers, and opens its default device.
//
// A driver is asked with the options, environment and StartTimeout of the first device in config that uses it. One that
// is broken, or has not answered by then or by the context's end, gets an Err and holds up no other.
func Discover(ctx context.Context, config Config) []Plugin {
	search := config.search()
	return probe(ctx, config, slices.Concat(search.List(discovery.Driver), search.List(discovery.Provider)), device.OpenDefault)
}

// ListDrivers is [Discover] for the drivers' Info alone. It touches no hardware, so it never waits for a GPU.
func ListDrivers(ctx context.Context, config Config) []Plugin {
	return probe(ctx, config, config.search().List(discovery.Driver), device.AskInfo)
}

// ListDevices is [Discover] for the drivers' Info and Devices alone, and opens no device.
// If drivers are named it starts only those, and leaves out any that is not installed.
func ListDevices(ctx context.Context, config Config, drivers ...string) []Plugin {
	entries := config.search().List(discovery.Driver)
	if len(drivers) > 0 {
		entries = slices.DeleteFunc(entries, func(entry discovery.Entry) bool { return !slices.Contains(drivers, entry.Name) })
	}
	return probe(ctx, config, entries, device.AskDevices)
}

func probe(ctx context.Context, config Config, entries []discovery.Entry, depth device.Depth) []Plugin {
	if ctx == nil {
		ctx = context.Background()
	}
	output := config.output()
	plugins := make([]Plugin, len(entries))
	var group sync.WaitGroup
	for i, entry := range entries {
		group.Go(func() {
			found := device.Probe(ctx, entry, depth, deviceConfigs(config.Devices), output)
			plugins[i] = Plugin{
				Name:     entry.Name,
				Provider: entry.Kind == discovery.Provider,
				Path:     entry.Path,
				Protocol: found.Protocol,
				Info:     found.Info,
				Devices:  found.Devices,
				Default:  found.Default,
				Err:      public(found.Err),
			}
		})
	}
	group.Wait()
	return plugins
}
