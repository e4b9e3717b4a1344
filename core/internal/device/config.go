package device

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Config sets up one device. core.DeviceConfig documents the fields.
type Config struct {
	Name, Driver              string
	Options                   map[string]string
	MemoryLimit               int64
	MemoryGroup               *memory.Group
	Providers                 []string
	Fallback                  []Config
	Env                       []string
	CPUs                      []int
	InProcess, Sandbox        bool
	ZeroMemory, GuardBuffers  bool
	StartTimeout, KillTimeout time.Duration
	Restart                   RestartPolicy
	Origin, Dir               string
}

// RestartPolicy is what a core.RestartPolicy converts to.
type RestartPolicy struct {
	Never    bool
	Backoff  time.Duration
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

// standingInFor returns a fallback that is protected at least as the first choice is.
func (c Config) standingInFor(first Config) Config {
	c.Sandbox = c.Sandbox || first.Sandbox
	c.ZeroMemory = c.ZeroMemory || first.ZeroMemory
	c.GuardBuffers = c.GuardBuffers || first.GuardBuffers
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
	if c.InProcess && (c.Sandbox || c.GuardBuffers) {
		return c.locate(status.Errorf(status.InvalidArgument,
			"device %q runs inside the caller, but a sandbox and guarded buffers need a process of its own", cmp.Or(c.Name, c.Driver)))
	}
	if c.Sandbox && !platform.Sandboxes {
		return c.locate(status.Errorf(status.Unimplemented, "device %q is to be sandboxed, and only Linux has the means for that; "+
			"run modules that you do not trust on Linux, as in a virtual machine", cmp.Or(c.Name, c.Driver)))
	}
	return nil
}

// sandboxBounds returns what a confined process may have before its driver's needs are added.
func (c Config) sandboxBounds() *wire.Bounds {
	bounds := &wire.Bounds{Memory: max(c.MemoryLimit, 1<<30), Threads: 128, Descriptors: 4096}
	if c.GuardBuffers {
		bounds.Descriptors *= 8 // Each buffer comes with one.
	}
	return bounds
}

// locate says where the settings came from that err is about.
func (c Config) locate(err error) error {
	if c.Origin == "" {
		return err
	}
	return fmt.Errorf("%s: %w", c.Origin, err)
}
