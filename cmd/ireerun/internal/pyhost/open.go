package pyhost

import (
	"strings"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/options"
	"github.com/ireerun/ireerun/internal/status"
)

// openRuntime is the host's runtime, with what it was made from.
type openRuntime struct {
	settings *config.Settings
	devices  []core.DeviceConfig
	runtime  *core.Runtime
	queue    *queue.Queue
}

// openOptions are the arguments of ireerun.Runtime.
type openOptions struct {
	sources     config.Sources
	devices     []string
	protections trust.Protections
	memoryLimit int64
}

func parseOpenOptions(fields []field) (openOptions, error) {
	var o openOptions
	for _, f := range fields {
		text := string(f.data)
		switch f.name {
		case "config":
			o.sources.File = text
		case "setting":
			key, value, _ := strings.Cut(text, "=")
			o.sources.Overrides = append(o.sources.Overrides, config.Value{Key: key, Value: value, Source: "settings"})
		case "device":
			o.devices = append(o.devices, text)
		case "sandbox":
			o.protections.Sandbox = true
		case "memory_limit":
			limit, err := options.ParseSize(text)
			if err != nil {
				return o, status.Errorf(status.InvalidArgument, "memory_limit: %w", err)
			}
			o.memoryLimit = limit
		}
	}
	return o, nil
}

// limitMemory sets the limit of the devices and their fallbacks.
func limitMemory(devices []core.DeviceConfig, limit int64) {
	for i := range devices {
		devices[i].MemoryLimit = limit
		limitMemory(devices[i].Fallback, limit)
	}
}

func (h *host) open(r *request) error {
	fields, err := r.fields()
	if err != nil {
		return err
	}
	o, err := parseOpenOptions(fields)
	if err != nil {
		return err
	}
	o.sources.LogOutput = h.stderr
	settings, err := config.Load(o.sources)
	if err != nil {
		return err
	}
	devices, err := settings.Runtime(o.devices...)
	if err != nil {
		return err
	}
	o.protections.Apply(devices.Devices)
	if o.memoryLimit > 0 {
		limitMemory(devices.Devices, o.memoryLimit)
	}
	devices.Stdout = h.stderr
	devices.Stderr = h.stderr

	h.busy.RLock()
	defer h.busy.RUnlock()
	runtime, err := core.Open(r.ctx, devices)
	if err != nil {
		return err
	}
	logUnseen := func(function string, err error) {
		settings.Logger.Warn("a started call failed, and its result was never asked for", "function", function, "error", err.Error())
	}
	h.opened.Store(&openRuntime{settings: settings, devices: devices.Devices, runtime: runtime, queue: queue.New(logUnseen)})
	return r.reply()
}
