package core

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
)

// Runtime owns devices and their processes, and the modules loaded on them.
type Runtime struct {
	set     *device.Set
	devices []*Device

	// mu guards modules, which is nil once the runtime is closed.
	mu      sync.Mutex
	modules map[*Module]struct{}
}

// Open starts the configured devices side by side. The context governs only the start.
func Open(ctx context.Context, config Config) (*Runtime, error) {
	set, err := device.NewSet(deviceConfigs(config.Devices), config.search(), config.logger())
	if err != nil {
		return nil, public(err)
	}
	r := &Runtime{set: set, modules: map[*Module]struct{}{}}
	for _, d := range set.Devices {
		r.devices = append(r.devices, newDevice(r, d))
	}
	if config.Lazy {
		return r, nil
	}
	for _, d := range r.devices {
		if err := d.Start(ctx); err != nil {
			set.Close()
			return nil, err
		}
	}
	return r, nil
}

// Close fails all calls and waits with [ErrCancelled], unloads every module, and ends every plugin process.
// It returns promptly whatever the plugins do, and may be called again.
func (r *Runtime) Close() error {
	r.set.Close()
	r.mu.Lock()
	modules := r.modules
	r.modules = nil
	r.mu.Unlock()
	for module := range modules {
		module.program.Close()
	}
	return nil
}

// Devices returns the devices in their configured order.
func (r *Runtime) Devices() []*Device { return slices.Clone(r.devices) }

// Device returns the device of that name, or nil.
func (r *Runtime) Device(name string) *Device {
	for _, d := range r.devices {
		if d.Name() == name {
			return d
		}
	}
	return nil
}

// Span is one timed step of a profile.
type Span struct {
	// Kind is "call", "queue" (a submission, from being sent until it is done), "dispatch", "fill" or "copy".
	Kind string
	Name string
	// Device is empty for a call.
	Device   string
	Start    time.Time
	Duration time.Duration
}

// StartProfile begins to record spans, up to a million. Commands then run one at a time so that each can be timed.
func (r *Runtime) StartProfile() { r.set.Profile.Start() }

// StopProfile ends the recording and returns its spans.
func (r *Runtime) StopProfile() []Span {
	var spans []Span
	for _, span := range r.set.Profile.Stop() {
		spans = append(spans, Span(span))
	}
	return spans
}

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
	// Default describes the default device, or is nil if that could not be opened.
	Default *hal.DeviceInfo
	// Err says why the plugin or its devices cannot be used.
	Err error
}

// Discover starts every plugin that config can find, side by side, and asks each what it offers.
// Each has five seconds, or less if the context ends; one that is slow or broken gets an Err and holds up no other.
// A driver is asked with the options and environment of the first device in config that uses it.
func Discover(ctx context.Context, config Config) []Plugin {
	search := config.search()
	entries := slices.Concat(search.List(discovery.Driver), search.List(discovery.Provider))
	plugins := make([]Plugin, len(entries))
	var group sync.WaitGroup
	for i, entry := range entries {
		group.Go(func() {
			found := device.Probe(ctx, entry, deviceConfigs(config.Devices), config.logger())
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
