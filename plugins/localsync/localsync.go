// Package localsync is the local-sync driver, which runs CPU kernels on one thread, in order.
package localsync

import (
	"context"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

const name = "local-sync"

// Driver returns the local-sync driver.
func Driver() hal.Driver { return driver{} }

type driver struct{}

func (driver) Info() hal.DriverInfo {
	return hal.DriverInfo{
		Name:    name,
		Summary: "Runs CPU kernels on one thread, in order",
		Options: cpu.Options(),
	}
}

func (driver) Devices(context.Context, hal.Settings) ([]hal.Listing, error) { return cpu.Devices() }

// Needs implements [hal.Confinable].
func (driver) Needs(settings hal.Settings) hal.Needs { return cpu.Needs(settings) }

func (driver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	return cpu.Open(settings, cpu.Config{IDs: []string{name}})
}
