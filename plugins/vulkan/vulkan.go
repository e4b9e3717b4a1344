// Package vulkan is the driver for GPUs of any maker that have Vulkan 1.2 or later. It loads Vulkan's loader when a
// device is asked for. The manual is docs/vulkan.md.
package vulkan

import (
	"context"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	libraryPathOption   = "library_path"
	validationOption    = "validation"
	robustOption        = "robust_buffer_access"
	withholdOption      = "withhold_features"
	streamsOption       = "streams"
	spinOption          = "spin"
	synchronousOption   = "synchronous"
	unifiedOption       = "unified_memory"
	pinOption           = "pin_memory"
	pipelineCacheOption = "pipeline_cache"
)

// Driver returns the driver named "vulkan". A device's path is its index, or "GPU-" and its UUID.
func Driver() hal.Driver { return driver{} }

type driver struct{}

func (driver) Info() hal.DriverInfo {
	return hal.DriverInfo{
		Name:    "vulkan",
		Summary: "GPUs of any maker, through " + thisSystem.libraries[0],
		Options: []hal.Option{
			{Name: libraryPathOption, Kind: hal.PathsOption,
				Help: "folders or files to load " + thisSystem.libraries[0] + " from, in place of the system's search"},
			{Name: validationOption, Kind: hal.BoolOption, Default: "false",
				Help: "turn on Vulkan's validation layers, which print what they find"},
			{Name: robustOption, Kind: hal.BoolOption, Default: "false",
				Help: "keep kernels that use descriptors within their bindings; a sandbox always does"},
			{Name: withholdOption, Kind: hal.TextOption,
				Help: "features to act as if the device lacked, such as shaderFloat16,shaderInt64"},
			{Name: streamsOption, Kind: hal.IntegerOption, Default: "0",
				Help: "how many submissions run side by side; 0 means one for each of the device's queues, up to 4"},
			{Name: spinOption, Kind: hal.DurationOption, Default: "100us",
				Help: "how long a wait polls the device before it sleeps"},
			{Name: synchronousOption, Kind: hal.BoolOption, Default: "false",
				Help: "wait after every command, so that a fault names the very dispatch that raised it"},
			{Name: unifiedOption, Kind: hal.BoolOption, Default: "true",
				Help: "on an integrated or software device, keep tensors where the host reads and writes them in place"},
			{Name: pinOption, Kind: hal.BoolOption, Default: "true",
				Help: "let the device copy straight to and from host memory, if it can"},
			{Name: pipelineCacheOption, Kind: hal.BoolOption, Default: "true",
				Help: "keep compiled kernels in the user's cache folder; a sandbox never does"},
		},
	}
}

func (driver) Devices(_ context.Context, settings hal.Settings) ([]hal.Listing, error) {
	instance, err := newInstance(settings)
	if err != nil {
		return nil, err
	}
	defer instance.close()
	found, err := instance.usableDevices()
	var listings []hal.Listing
	for _, p := range found {
		listings = append(listings, hal.Listing{Path: p.path(), Name: p.name})
	}
	return listings, err
}

func (driver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if settings.Sandboxed {
		turnOffShaderCaches()
	}
	instance, err := newInstance(settings)
	if err != nil {
		return nil, err
	}
	d := &device{instance: instance, settings: settings}
	if err := d.open(); err != nil {
		d.destroy()
		return nil, err
	}
	return d, nil
}
