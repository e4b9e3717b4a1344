// Package localtask is the local-task driver, which spreads CPU kernels over a pool of threads.
package localtask

import (
	"context"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

const name = "local-task"

// Driver returns the local-task driver.
func Driver() hal.Driver { return driver{} }

type driver struct{}

func (driver) Info() hal.DriverInfo {
	return hal.DriverInfo{
		Name:    name,
		Summary: "Spreads CPU kernels over a pool of threads",
		Options: append(cpu.PoolOptions(), cpu.Options()...),
	}
}

func (driver) Devices(context.Context, hal.Settings) ([]hal.Listing, error) { return cpu.Devices() }

// Needs implements [hal.Confinable].
func (driver) Needs(settings hal.Settings) hal.Needs { return cpu.Needs(settings) }

func (driver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	return cpu.Open(settings, cpu.Config{IDs: []string{name}, Concurrent: true})
}
