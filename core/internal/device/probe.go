package device

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/shm"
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
func Probe(ctx context.Context, entry discovery.Entry, config Config, logger hclog.Logger) Findings {
	ctx, cancel := withStartTimeout(ctx, probeTime)
	defer cancel()
	config.Path, config.InProcess = "", false
	process, request, err := launch(ctx, entry, config, logger)
	if err != nil {
		return Findings{Err: err}
	}
	defer process.Stop()
	found := Findings{Protocol: wire.Version, Info: process.Description.Driver}
	if found.Err = explainStart(process, process.Call(ctx, wire.MethodListDevices, request, &found.Devices)); found.Err != nil {
		return found
	}
	request.Page = 1
	page, info, err := openDevice(ctx, process, request)
	if found.Err = err; err == nil {
		shm.Unmap(page)
		found.Default = &info.DeviceInfo
	}
	return found
}
