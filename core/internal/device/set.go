// Package device runs work on plugins: it keeps their processes alive, owns their memory, and checks and sends commands.
//
// A [Device] lasts as long as its runtime. Each start of its driver is a [Session], which has a link to that process
// and to any microkernel providers. Memory, executables and recordings belong to a session and are lost with it.
//
// Locks are taken in this order: the scheduler's, a heap's, a link's, a segment's. A device's own is taken alone.
package device

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/status"
)

// Config is core.DeviceConfig, with its URI taken apart.
type Config struct {
	Name, URI, Driver, Path   string
	Options                   map[string]string
	MemoryLimit               int64
	Providers                 []string
	Fallback                  []Config
	Env                       []string
	CPUs                      []int
	InProcess                 bool
	StartTimeout, KillTimeout time.Duration
	Restart                   RestartPolicy
	Origin, Dir               string
}

// RestartPolicy is core.RestartPolicy.
type RestartPolicy struct {
	Never    bool
	Backoff  time.Duration
	Attempts int
	Cooldown time.Duration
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
	if c.Driver == "" {
		return c.locate(status.Errorf(status.InvalidArgument, "device %q names no driver", c.Name))
	}
	if min(c.MemoryLimit, int64(c.StartTimeout), int64(c.KillTimeout), int64(c.Restart.Backoff),
		int64(c.Restart.Attempts), int64(c.Restart.Cooldown)) < 0 {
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

// hostBudget is the default for host memory, which all runtimes of the process share.
var hostBudget = sync.OnceValue(func() *memory.Budget { return memory.NewBudget(memory.HostLimit()) })

// Set is the devices of one runtime, and what they share.
type Set struct {
	Devices   []*Device
	Scheduler *sched.Scheduler
	Profile   Profile
	Logger    hclog.Logger

	search discovery.Search
	lastID atomic.Uint64
	// losses counts the crashes so far, so that checking memory for loss is needed only after one.
	losses    atomic.Uint64
	collector collector

	life    context.Context
	end     context.CancelFunc
	closing sync.Once
	workers sync.WaitGroup
}

// NewSet begins to start the devices, and returns at once.
func NewSet(configs []Config, search discovery.Search, logger hclog.Logger) (*Set, error) {
	if err := shm.Supported(); err != nil {
		return nil, err
	}
	if name := os.Getenv(discovery.ServeVariable); name != "" {
		return nil, status.Errorf(status.FailedPrecondition, "this process was started to be %s, but opens a runtime before it embeds that", name)
	}
	if len(configs) == 0 {
		embedded := discovery.Embedded(discovery.Driver)
		if len(embedded) == 0 {
			return nil, status.Errorf(status.NotFound, "no device is configured and no driver is embedded; call plugins.Embed() first in main")
		}
		configs = []Config{{URI: embedded[0].Name, Driver: embedded[0].Name}}
	}
	s := &Set{Scheduler: sched.NewScheduler(), Logger: logger, search: search}
	if err := s.addDevices(configs); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancel(context.Background())
	for _, d := range s.Devices {
		d.mu.Lock()
		d.begin()
		d.mu.Unlock()
	}
	hostBudget() // Reading the cgroup's files takes a moment, and the plugins are busy starting.
	return s, nil
}

func (s *Set) addDevices(configs []Config) error {
	uses := map[string]int{}
	for i, config := range configs {
		name := cmp.Or(config.Name, config.URI)
		if uses[name]++; uses[name] > 1 {
			if config.Name != "" {
				return config.locate(status.Errorf(status.InvalidArgument, "two devices are named %q", name))
			}
			name = fmt.Sprintf("%s#%d", name, uses[name])
		}
		d := &Device{Name: name, Index: i, set: s, logger: s.Logger.With("device", name)}
		for _, choice := range append([]Config{config}, config.Fallback...) {
			if err := choice.check(); err != nil {
				return err
			}
			d.choices = append(d.choices, choice.withDefaults())
		}
		if _, err := s.search.Find(discovery.Key{Kind: discovery.Driver, Name: config.Driver}); err != nil && len(d.choices) == 1 {
			return config.locate(err)
		}
		s.Devices = append(s.Devices, d)
	}
	return nil
}

// Close fails all work and ends every plugin.
func (s *Set) Close() {
	s.closing.Do(func() {
		s.Scheduler.Close()
		for _, d := range s.Devices {
			d.mu.Lock() // No start begins after this.
			s.end()
			d.mu.Unlock()
		}
		s.workers.Wait()
	})
}

// newID names a segment, an executable, a recording or a descriptor, to any plugin of the runtime.
func (s *Set) newID() uint64 { return s.lastID.Add(1) }
