// Package vmvx builds microkernel providers. The guide is docs/microkernels.md.
//
// VMVX is IREE's portable CPU target: its kernels are VM bytecode, which may import microkernels. A provider is a
// plugin that has a set of those, as Go functions, and runs the dispatches that need them:
//
//	func main() { sdk.Serve(vmvx.NewProvider("acme", append(ukernels.Kernels(), mine...))) }
package vmvx

import (
	"context"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/sdk/cpu"
)

const interpretOption = "interpret"

// NewProvider returns a provider of the given kernels, to serve as ireerun-ukernels-NAME. A kernel replaces an earlier
// one of the same name. If a kernel is malformed, opening the provider fails and names it.
func NewProvider(name string, kernels []Kernel) hal.Driver {
	return NewProviderWithOffers(name, kernels, nil)
}

// NewProviderWithOffers is [NewProvider] and [cpu.NewProvider] in one: it also takes over what native modules offer.
func NewProviderWithOffers(name string, kernels []Kernel, offers []cpu.Kernel) hal.Driver {
	p := &provider{name: name, offers: slices.Clone(offers)}
	for _, kernel := range kernels {
		p.kernels = slices.DeleteFunc(p.kernels, func(earlier Kernel) bool { return earlier.Name == kernel.Name })
		p.kernels = append(p.kernels, kernel)
	}
	return p
}

type provider struct {
	name    string
	kernels []Kernel
	offers  []cpu.Kernel
}

func (p *provider) Info() hal.DriverInfo {
	info := hal.DriverInfo{Name: p.name, Summary: "Runs VMVX kernels and their microkernels", Options: cpu.PoolOptions()}
	if len(p.offers) > 0 {
		info = cpu.NewProvider(p.name, p.offers).Info()
		info.Summary = "Runs VMVX kernels, and takes over the dispatches that native modules offer"
	}
	info.Options = append(info.Options, hal.Option{
		Name: interpretOption,
		Kind: hal.BoolOption,
		Help: "Interpret VMVX kernels instead of compiling them to machine code",
	})
	for _, kernel := range p.kernels {
		if signature, err := bytecode.ParseSignature(kernel.Signature); err == nil {
			kernel.Signature = signature.String()
		}
		info.Kernels = append(info.Kernels, hal.Kernel{Name: kernel.Name, Signature: kernel.Signature})
	}
	return info
}

func (p *provider) Devices(context.Context, hal.Settings) ([]hal.Listing, error) {
	return cpu.Devices()
}

// Needs implements [hal.Confinable].
func (p *provider) Needs(settings hal.Settings) hal.Needs { return cpu.Needs(settings) }

func (p *provider) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if len(p.kernels)+len(p.offers) == 0 {
		return nil, hal.Errorf(hal.InvalidArgument, "the provider %s has no kernels", p.name)
	}
	d := &device{settings: settings, natives: map[string]vm.Native{}, takesOffers: len(p.offers) > 0}
	modules := map[string]*vm.NativeModule{}
	for _, kernel := range p.kernels {
		module, native, err := kernel.native()
		if err != nil {
			return nil, err
		}
		if modules[module] == nil {
			modules[module] = &vm.NativeModule{Name: module}
			d.libraries = append(d.libraries, modules[module])
		}
		modules[module].Functions = append(modules[module].Functions, native)
		d.natives[kernel.Name] = native
		d.names = append(d.names, kernel.Name)
	}
	var err error
	d.Device, err = cpu.Open(settings, cpu.Config{
		IDs:        []string{"local"},
		Formats:    []cpu.Format{{Name: hal.VMVXFormat, Load: d.load}},
		Kernels:    p.offers,
		Concurrent: true,
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// device is a CPU device that takes VMVX executables.
type device struct {
	hal.Device
	settings    hal.Settings
	libraries   []vm.Library
	natives     map[string]vm.Native // By whole name.
	names       []string
	takesOffers bool
}

func (d *device) Info() hal.DeviceInfo {
	info := d.Device.Info()
	if !d.takesOffers {
		info.Formats = []string{hal.VMVXFormat}
	}
	return info
}

// MaxSubmissions implements [hal.Concurrent].
func (d *device) MaxSubmissions() int { return d.Device.(hal.Concurrent).MaxSubmissions() }

// CallKernel implements [hal.KernelCaller].
func (d *device) CallKernel(name string, args []hal.KernelArgument) (bits []uint64, err error) {
	native, found := d.natives[name]
	if !found {
		return nil, hal.Errorf(hal.NotFound, "there is no kernel %q; %s", name, spell.Hint(name, d.names))
	}
	signature, _ := bytecode.ParseSignature(native.Signature) // Open has checked it.
	if len(args) != len(signature.Args) {
		return nil, hal.Errorf(hal.InvalidArgument,
			"%s is %s, but was given %d arguments", name, signature.Words(), len(args))
	}
	values := make([]vm.Value, len(args))
	results := make([]vm.Value, len(signature.Results))
	for i, arg := range args {
		values[i].Bits = arg.Bits
		if signature.Args[i] == 'r' {
			values[i].Ref = vm.NewBuffer(arg.Buffer, true)
		}
	}
	defer func() {
		if panicked := recover(); panicked != nil {
			err = hal.Errorf(hal.Internal, "panic in %s: %v", name, panicked)
		}
	}()
	if err := native.Func(&vm.Thread{Host: &Call{}}, values, results); err != nil {
		return nil, err
	}
	for _, result := range results {
		bits = append(bits, result.Bits)
	}
	return bits, nil
}
