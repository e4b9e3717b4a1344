package device

import (
	"context"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// Depth is how much [Probe] asks. Each includes those before it.
type Depth int

// The depths.
const (
	// AskInfo touches no hardware.
	AskInfo Depth = iota
	// AskDevices opens no device.
	AskDevices
	// OpenDefault opens the default device, to describe it.
	OpenDefault
)

// Findings is what a plugin said before Err, if there is one.
type Findings struct {
	Protocol int
	Info     hal.DriverInfo
	Devices  []hal.Listing
	Default  *hal.DeviceInfo
	Err      error
}

// Probe starts a plugin, asks what it offers, and ends it.
// A driver is asked with the options, environment and start timeout of the first of configs that uses it.
func Probe(ctx context.Context, entry discovery.Entry, depth Depth, configs []Config, output supervisor.Output) Findings {
	var config Config
	usesEntry := func(c Config) bool { return entry.Kind == discovery.Driver && c.driverName() == entry.Name }
	if i := slices.IndexFunc(configs, usesEntry); i >= 0 {
		config = configs[i]
	}
	config.InProcess = false
	config.Sandbox = false // It is given no module.
	bounded, cancel := withStartTimeout(ctx, config.withDefaults().StartTimeout)
	defer cancel()
	found := ask(bounded, entry, depth, config, output)
	timedOut := found.Err != nil && bounded.Err() != nil && ctx.Err() == nil
	if timedOut && entry.Kind == discovery.Driver {
		found.Err = fmt.Errorf("%w\n  if it is only slow, raise the start_timeout of a device that uses %s", found.Err, entry.Name)
	}
	return found
}

func ask(ctx context.Context, entry discovery.Entry, depth Depth, config Config, output supervisor.Output) Findings {
	process, err := launch(ctx, entry, config, output)
	if err != nil {
		return Findings{Err: err}
	}
	defer process.Stop()
	request, err := openRequest(process, config, output.Logger)
	if err != nil {
		return Findings{Err: err}
	}
	found := Findings{Protocol: wire.Version, Info: process.Description.Driver}
	if depth == AskInfo {
		return found
	}
	if err := process.Call(ctx, wire.MethodListDevices, request, &found.Devices); err != nil {
		found.Err = link.ExplainStart(process, err)
		return found
	}
	if depth == AskDevices {
		return found
	}
	info, err := link.Describe(ctx, process, request)
	if err != nil {
		found.Err = err
		return found
	}
	found.Default = &info.DeviceInfo
	return found
}
