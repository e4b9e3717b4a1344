package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/internal/status"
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
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	set, err := device.NewSet(deviceConfigs(config.Devices), config.search(), config.output())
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
	if r.unset() {
		return nil
	}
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

// FlushOutput returns once all that plugins have printed so far has been written to [Config.Stdout] and [Config.Stderr].
// That happens within moments anyway: this is for putting a call's own text after that of its kernels.
// An unfinished line may be held back for up to 5 s after text that looks like the start of Go's crash report.
func (r *Runtime) FlushOutput(ctx context.Context) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	ctx, cancel := r.set.Scheduler.UntilClosed(ctx)
	defer cancel()
	flushed := make(chan struct{})
	go func() {
		r.set.FlushOutput()
		close(flushed)
	}()
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return public(fmt.Errorf("%w while writing what plugins have printed", status.FromContext(ctx)))
	}
}

// Devices returns the devices in their configured order.
func (r *Runtime) Devices() []*Device {
	if r.unset() {
		return nil
	}
	return slices.Clone(r.devices)
}

// Device returns the device of that name, or nil.
func (r *Runtime) Device(name string) *Device {
	for _, d := range r.Devices() {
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
	// Provider is the one whose kernel took a dispatch over. It is empty if the module's own code ran.
	Provider string
}

// StartProfile begins to record spans, up to a million. Commands then run one at a time so that each can be timed.
func (r *Runtime) StartProfile() {
	if r.unset() {
		return
	}
	r.set.Profile.Start()
}

// StopProfile ends the recording and returns its spans.
func (r *Runtime) StopProfile() []Span {
	if r.unset() {
		return nil
	}
	var spans []Span
	for _, span := range r.set.Profile.Stop() {
		spans = append(spans, Span(span))
	}
	return spans
}
