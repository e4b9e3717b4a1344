package device

import (
	"context"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

const probeTime = 5 * time.Second

// Findings is what a plugin said before Err, if there is one.
type Findings struct {
	Protocol int
	Info     hal.DriverInfo
	Devices  []hal.Listing
	Default  *hal.DeviceInfo
	Err      error
}

// Probe starts a plugin, asks what it offers, and ends it.
// A driver is asked with the options and environment of the first of configs that uses it.
func Probe(ctx context.Context, entry discovery.Entry, configs []Config, output supervisor.Output) Findings {
	ctx, cancel := withStartTimeout(ctx, probeTime)
	defer cancel()
	var config Config
	usesEntry := func(c Config) bool { return entry.Kind == discovery.Driver && c.driverName() == entry.Name }
	if i := slices.IndexFunc(configs, usesEntry); i >= 0 {
		config = configs[i]
	}
	config.InProcess = false
	config.Sandbox = false // It is given no module.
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
	if err := process.Call(ctx, wire.MethodListDevices, request, &found.Devices); err != nil {
		found.Err = link.ExplainStart(process, err)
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
