package cpu

import (
	"context"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/offer"
)

// NewProvider returns a provider of the given kernels, to serve as ireerun-ukernels-NAME. A kernel replaces an earlier
// one of the same name. If a kernel is malformed, opening the provider fails and names it.
func NewProvider(name string, kernels []Kernel) hal.Driver {
	return &provider{name: name, kernels: slices.Clone(kernels)}
}

type provider struct {
	name    string
	kernels []Kernel
}

func (p *provider) Info() hal.DriverInfo {
	info := hal.DriverInfo{
		Name:    p.name,
		Summary: "Takes over the dispatches that native modules offer",
		Options: append(PoolOptions(), Options()...),
	}
	for _, kernel := range p.kernels {
		if listing := offer.Listing(kernel.Name); !slices.Contains(info.Kernels, listing) {
			info.Kernels = append(info.Kernels, listing)
		}
	}
	return info
}

func (p *provider) Devices(context.Context, hal.Settings) ([]hal.Listing, error) { return Devices() }

// Needs implements [hal.Confinable].
func (p *provider) Needs(settings hal.Settings) hal.Needs { return Needs(settings) }

func (p *provider) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if len(p.kernels) == 0 {
		return nil, hal.Errorf(hal.InvalidArgument, "the provider %s has no kernels", p.name)
	}
	return Open(settings, Config{IDs: []string{"local"}, Kernels: p.kernels, Concurrent: true})
}
