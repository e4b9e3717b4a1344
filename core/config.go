package core

import (
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/locked"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
)

// Config sets up a [Runtime]. The zero value opens the first driver that the program embeds.
type Config struct {
	// Devices are offered to modules in this order.
	Devices []DeviceConfig
	// PluginDirs are searched for ireerun-driver-NAME, libireerun-driver-NAME.so and ireerun-ukernels-NAME before
	// embedded plugins and PATH.
	PluginDirs []string
	// Drivers and Providers say where plugins of given names are, ahead of any search.
	Drivers, Providers map[string]PluginConfig
	// Logger also receives what plugins log. Nil discards it all.
	Logger hclog.Logger
	// Stdout and Stderr get what kernels, drivers and their libraries print. Each gets one write at a time, also if
	// they are the same. If one is nil, the lines of that stream go to Logger, at level info. See also [Runtime.FlushOutput].
	Stdout, Stderr io.Writer
	// Lazy makes Open return at once, with devices still starting. A failed start is then reported on first use.
	Lazy bool
}

// PluginConfig locates a plugin's binary, or a driver's shared library.
type PluginConfig struct {
	// Path may be empty, to pin whatever binary the search finds.
	Path string
	// SHA256, if set, is the binary's hash in hex. It is checked at every start.
	SHA256 string
}

// DeviceConfig sets up one device. Only Driver is required.
type DeviceConfig struct {
	// Name is used in errors and by [Runtime.Device]. The default is Driver, followed by "#2" and so on if repeated.
	Name string
	// Driver is a driver's name, or a URI that also picks one of its devices: "local-task", "hip://1".
	Driver string
	// Options are the driver's own settings, written as a user would: "workers": "4", "stack_size": "32MiB".
	// Several paths are joined as in PATH.
	Options map[string]string
	// MemoryLimit bounds the bytes in use, and the memory held for them. With zero, a device with its own memory may
	// use all of it. The others, also one that imports the host's, share four fifths of the machine's memory or of the cgroup's limit.
	MemoryLimit int64
	// MemoryGroup, if set, makes that one limit for all the devices that are given the same group.
	MemoryGroup *MemoryGroup
	// Providers are the microkernel providers to try, in order. Nil means every one that is embedded or found.
	// An empty list means none, so that native modules run only their own code.
	Providers []string
	// Fallback lists what to open instead, in order, if this device cannot be opened at first.
	Fallback []DeviceConfig

	// Env adds NAME=VALUE pairs to the environment of the device's processes, and CPUs confines them to those cores.
	Env  []string
	CPUs []int
	// InProcess runs an embedded driver inside the caller, for debugging. A kernel's crash then ends the program.
	InProcess bool

	// The three protections below also hold for the fallbacks. docs/security.md says what each stops, and what none does.

	// Sandbox confines the device's processes before they are given any code. A module may use every device of its
	// runtime, so set it on all of them. A device that cannot be confined does not open.
	Sandbox bool
	// ZeroMemory clears the device's memory between uses, so that a call finds nothing of earlier ones.
	ZeroMemory bool
	// GuardBuffers is a slow mode for finding bad accesses: each allocation ends at a guard page, and freed memory is out
	// of reach. It needs a device that works on host memory.
	GuardBuffers bool

	// StartTimeout bounds a plugin's start. The default is 30 seconds.
	StartTimeout time.Duration
	// KillTimeout is how long cancelled work may go on before its plugin is killed. The default is 3 seconds.
	KillTimeout time.Duration
	Restart     RestartPolicy

	// Origin is put in front of errors in these settings, and relative paths in Options start from Dir.
	// Both are for settings that come from a file.
	Origin, Dir string
}

// RestartPolicy governs a plugin that cannot start, or that dies with no call to blame.
// A crash that a call caused is never held against the plugin, and work that succeeds clears the count.
type RestartPolicy struct {
	// Never leaves a device down after any loss, until [Device.Reset].
	Never bool
	// Backoff is the wait after the second failure in a row, and doubles with each further one. The default is 20 ms.
	Backoff time.Duration
	// Attempts is how many failures in a row make calls fail at once, for Cooldown. The defaults are 8 and 30 seconds.
	Attempts int
	Cooldown time.Duration
}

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

func (c Config) output() supervisor.Output {
	output := supervisor.Output{Logger: c.Logger, Stdout: locked.Writer(new(sync.Mutex), c.Stdout)}
	output.Stderr = locked.Writer(new(sync.Mutex), c.Stderr)
	if c.Stdout != nil && reflect.ValueOf(c.Stdout).Comparable() && c.Stdout == c.Stderr {
		output.Stderr = output.Stdout
	}
	if c.Logger == nil {
		output.Logger = hclog.NewNullLogger()
	}
	return output
}

// deviceConfigs converts settings for package device. An alias would spare this, but a released type must stay in the
// package that defined it.
func deviceConfigs(configs []DeviceConfig) []device.Config {
	var converted []device.Config
	for _, c := range configs {
		converted = append(converted, device.Config{
			Name:         c.Name,
			Driver:       c.Driver,
			Options:      c.Options,
			MemoryLimit:  c.MemoryLimit,
			MemoryGroup:  c.MemoryGroup.inner(),
			Providers:    c.Providers,
			Fallback:     deviceConfigs(c.Fallback),
			Env:          c.Env,
			CPUs:         c.CPUs,
			InProcess:    c.InProcess,
			Sandbox:      c.Sandbox,
			ZeroMemory:   c.ZeroMemory,
			GuardBuffers: c.GuardBuffers,
			StartTimeout: c.StartTimeout,
			KillTimeout:  c.KillTimeout,
			Restart:      device.RestartPolicy(c.Restart),
			Origin:       c.Origin,
			Dir:          c.Dir,
		})
	}
	return converted
}
