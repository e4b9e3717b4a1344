// Package device opens devices, restarts them, and tells each call what it had to do with a crash.
//
// A [Device] lasts as long as its runtime. Each start of its driver is a [Session], which has a link to that process
// and to any microkernel providers. Memory, executables and recordings belong to a session and are lost with it.
package device

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/status"
)

// closeTime bounds Close. Only a plugin whose binary is on a file system that does not answer takes that long.
const closeTime = 4 * time.Second

// Set is the devices of one runtime, and what they share.
type Set struct {
	Devices   []*Device
	Scheduler *sched.Scheduler
	Profile   command.Profile
	Logger    hclog.Logger
	// Sandboxed is set if any device or fallback is, which means that the runtime's modules are not trusted.
	Sandboxed bool

	output  supervisor.Output
	search  discovery.Search
	life    context.Context
	end     context.CancelFunc
	closing sync.Once
	workers sync.WaitGroup
}

// NewSet begins to start the devices, and returns at once.
func NewSet(configs []Config, search discovery.Search, output supervisor.Output) (*Set, error) {
	if name := os.Getenv(discovery.ServeVariable); name != "" {
		return nil, status.Errorf(status.FailedPrecondition, "this process was started to be %s, but opens a runtime before it embeds that", name)
	}
	if len(configs) == 0 {
		embedded := discovery.Embedded(discovery.Driver)
		if len(embedded) == 0 {
			return nil, status.Errorf(status.NotFound, "no device is configured and no driver is embedded; call plugins.Embed() first in main")
		}
		configs = []Config{{Driver: embedded[0].Name}}
	}
	s := &Set{Scheduler: sched.New(), Logger: output.Logger, output: output, search: search}
	if err := s.addDevices(configs); err != nil {
		return nil, err
	}
	s.noteSandboxes(configs)
	s.life, s.end = context.WithCancel(context.Background())
	for _, d := range s.Devices {
		d.mu.Lock()
		d.beginLocked()
		d.mu.Unlock()
	}
	memory.HostBudget() // Reading the cgroup's files takes a moment, and the plugins are busy starting.
	return s, nil
}

func (s *Set) addDevices(configs []Config) error {
	uses := map[string]int{}
	for i, config := range configs {
		name := cmp.Or(config.Name, config.Driver)
		uses[name]++
		if uses[name] > 1 {
			if config.Name != "" {
				return config.locate(status.Errorf(status.InvalidArgument, "two devices are named %q", name))
			}
			name = fmt.Sprintf("%s#%d", name, uses[name])
		}
		d := &Device{Name: name, Index: i, Domain: s.Scheduler.NewDomain(), set: s, logger: s.Logger.With("device", name)}
		for _, choice := range append([]Config{config}, config.Fallback...) {
			choice = choice.standingInFor(config)
			if err := choice.check(); err != nil {
				return err
			}
			d.choices = append(d.choices, choice.withDefaults())
		}
		if _, err := s.findDriver(config); err != nil && len(config.Fallback) == 0 {
			return err
		}
		s.Devices = append(s.Devices, d)
	}
	return nil
}

func anySandboxed(configs []Config) bool {
	return slices.ContainsFunc(configs, func(c Config) bool { return c.Sandbox || anySandboxed(c.Fallback) })
}

func (s *Set) noteSandboxes(configs []Config) {
	s.Sandboxed = anySandboxed(configs)
	for i, config := range configs {
		if s.Sandboxed && !config.Sandbox {
			s.Logger.Warn("a device is not sandboxed although another or a fallback is, and a module may run on either", "device", s.Devices[i].Name)
		}
	}
}

func (s *Set) findDriver(config Config) (discovery.Entry, error) {
	entry, err := s.search.Find(discovery.Key{Kind: discovery.Driver, Name: config.driverName()})
	if err != nil {
		return entry, config.locate(err)
	}
	return entry, nil
}

// FlushOutput returns once all that the plugins have printed so far has been passed on.
func (s *Set) FlushOutput() {
	for _, d := range s.Devices {
		session := d.current.Load()
		if session == nil {
			continue
		}
		for _, l := range session.currentLinks() {
			l.Process.Flush()
		}
	}
}

// LongestStartTimeout returns the most time that the start of any device may take.
func (s *Set) LongestStartTimeout() time.Duration {
	var longest time.Duration
	for _, d := range s.Devices {
		d.mu.Lock()
		longest = max(longest, d.choices[0].StartTimeout)
		d.mu.Unlock()
	}
	return longest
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
		ended := make(chan struct{})
		go func() {
			s.workers.Wait()
			close(ended)
		}()
		select {
		case <-ended:
		case <-time.After(closeTime):
		}
		for _, d := range s.Devices {
			d.closeAccounts()
		}
	})
}
