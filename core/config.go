package core

import (
	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
)

// Config sets up a [Runtime]. The zero value opens the first driver that the program embeds.
type Config struct {
	// Devices are offered to modules in this order.
	Devices []DeviceConfig
	// PluginDirs are searched for ireerun-driver-NAME and ireerun-ukernels-NAME before embedded plugins and PATH.
	PluginDirs []string
	// Drivers and Providers say where plugins of given names are, ahead of any search.
	Drivers, Providers map[string]PluginConfig
	// Logger also receives what plugins log. Nil discards it all.
	Logger hclog.Logger
	// Lazy makes Open return at once, with devices still starting. A failed start is then reported on first use.
	Lazy bool
}

// PluginConfig locates a plugin's binary.
type PluginConfig struct {
	// Path may be empty, to pin whatever binary the search finds.
	Path string
	// SHA256, if set, is the binary's hash in hex. It is checked at every start.
	SHA256 string
}

// DeviceConfig sets up one device. Only Driver is required: DeviceConfig{Driver: "local-task"}.
// docs/go-api.md lists its fields.
type DeviceConfig = device.Config

// RestartPolicy governs a plugin that cannot start, or that dies with no call to blame.
type RestartPolicy = device.RestartPolicy

func (c Config) search() discovery.Search {
	search := discovery.Search{Dirs: c.PluginDirs, Known: map[discovery.Key]discovery.Binary{}}
	for name, plugin := range c.Drivers {
		search.Known[discovery.Key{Kind: discovery.Driver, Name: name}] = discovery.Binary(plugin)
	}
	for name, plugin := range c.Providers {
		search.Known[discovery.Key{Kind: discovery.Provider, Name: name}] = discovery.Binary(plugin)
	}
	return search
}

func (c Config) logger() hclog.Logger {
	if c.Logger == nil {
		return hclog.NewNullLogger()
	}
	return c.Logger
}
