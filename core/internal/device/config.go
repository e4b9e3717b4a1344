package device

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/ireerun/ireerun/internal/status"
)

// Config sets up one device. Only Driver is required.
type Config struct {
	// Name is used in errors and by Runtime.Device. The default is Driver, followed by "#2" and so on if repeated.
	Name string
	// Driver is a driver's name, or a URI that also picks one of its devices: "local-task", "hip://1".
	Driver string
	// Options are the driver's own settings, written as a user would: "workers": "4", "stack_size": "32MiB".
	// Several paths are joined as in PATH.
	Options map[string]string
	// MemoryLimit bounds the bytes in use, and the memory held for them. With zero, a device with its own memory may
	// use all of it, and the others share four fifths of the machine's memory or of the cgroup's limit.
	MemoryLimit int64
	// Providers are the microkernel providers to try, in order. Nil means every one that is embedded or found.
	Providers []string
	// Fallback lists what to open instead, in order, if this device cannot be opened at first.
	Fallback []Config

	// Env adds NAME=VALUE pairs to the environment of the device's processes, and CPUs confines them to those cores.
	Env  []string
	CPUs []int
	// InProcess runs an embedded driver inside the caller, for debugging. A kernel's crash then ends the program.
	InProcess bool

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
	// Never leaves a device down after any loss, until Device.Reset.
	Never bool
	// Backoff is the wait after the second failure in a row, and doubles with each further one. The default is 20 ms.
	Backoff time.Duration
	// Attempts is how many failures in a row make calls fail at once, for Cooldown. The defaults are 8 and 30 seconds.
	Attempts int
	Cooldown time.Duration
}

func (c Config) driverName() string {
	name, _, _ := strings.Cut(c.Driver, "://")
	return name
}

// path picks one of the driver's devices.
func (c Config) path() string {
	_, path, _ := strings.Cut(c.Driver, "://")
	return path
}

func (c Config) withDefaults() Config {
	c.StartTimeout = cmp.Or(c.StartTimeout, 30*time.Second)
	c.KillTimeout = cmp.Or(c.KillTimeout, 3*time.Second)
	c.Restart.Backoff = cmp.Or(c.Restart.Backoff, 20*time.Millisecond)
	c.Restart.Attempts = cmp.Or(c.Restart.Attempts, 8)
	c.Restart.Cooldown = cmp.Or(c.Restart.Cooldown, 30*time.Second)
	return c
}

func (c Config) check() error {
	if c.driverName() == "" {
		return c.locate(status.Errorf(status.InvalidArgument, "device %q names no driver", c.Name))
	}
	shortest := min(c.StartTimeout, c.KillTimeout, c.Restart.Backoff, c.Restart.Cooldown)
	if c.MemoryLimit < 0 || c.Restart.Attempts < 0 || shortest < 0 {
		return c.locate(status.Errorf(status.InvalidArgument, "a limit or a time of device %q is negative", c.Name))
	}
	return nil
}

// locate says where the settings came from that err is about.
func (c Config) locate(err error) error {
	if c.Origin == "" {
		return err
	}
	return fmt.Errorf("%s: %w", c.Origin, err)
}
