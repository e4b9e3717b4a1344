package device

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
)

// Info is what a device negotiated.
type Info struct {
	hal.DeviceInfo
	// Private means that dispatches work on memory that the host cannot map.
	Private bool
}

// Query answers a module's hal.device.query.
func (i *Info) Query(category, key string) (value int64, found bool) {
	matches := false
	switch {
	case category == "hal.device.id":
		matches = slices.ContainsFunc(i.IDs, func(id string) bool {
			matched, _ := path.Match(key, id) // A malformed pattern matches nothing.
			return matched
		})
	case category == "hal.executable.format":
		matches = slices.Contains(i.Formats, key) || key == hal.VMVXFormat && !i.Private
	case key == "concurrency" && (category == "hal.device" || category == "hal.dispatch"):
		return int64(max(i.Concurrency, 1)), true
	default:
		value, found = i.Queries[category][key]
		return value, found
	}
	if matches {
		return 1, true
	}
	return 0, true
}

// Session is one life of a device's driver.
type Session struct {
	Device *Device
	Info   Info

	set        *Set
	config     Config
	generation uint16
	fellBack   error
	driver     *link
	links      atomic.Pointer[[]*link] // The driver's first. It is replaced under the scheduler's lock.
	providers  providers
	heaps      heaps

	lost atomic.Pointer[error]
	// accounted is closed once the device knows of the loss.
	accounted chan struct{}
	worked    bool
}

func openSession(d *Device, config Config, generation uint16) (*Session, error) {
	s := &Session{Device: d, set: d.set, config: config, generation: generation, accounted: make(chan struct{})}
	s.providers.turn = make(chan struct{}, 1)
	entry, err := s.set.search.Find(discovery.Key{Kind: discovery.Driver, Name: config.Driver})
	if err != nil {
		return nil, config.locate(err)
	}
	if s.driver, err = s.openLink(s.set.life, entry); err != nil {
		return nil, fmt.Errorf("cannot open device %s: %w", cmp.Or(config.Name, config.URI), err)
	}
	s.Info = s.driver.info
	s.links.Store(&[]*link{s.driver})
	return s, nil
}

func (s *Session) newBudget() *memory.Budget {
	switch {
	case s.config.MemoryLimit > 0:
		return memory.NewBudget(s.config.MemoryLimit)
	case !s.Info.Private:
		return hostBudget().Share()
	case s.Info.MemoryBytes > 0:
		return memory.NewBudget(s.Info.MemoryBytes)
	}
	return memory.NewBudget(math.MaxInt64)
}

// Err returns why the session has ended, or nil.
func (s *Session) Err() error {
	if err := s.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// AwaitCalm waits until no process of the session is busy with cancelled work.
func (s *Session) AwaitCalm(ctx context.Context) error {
	for _, l := range *s.links.Load() {
		if err := l.queue.AwaitCalm(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) load() (pids []int, queued int) {
	s.set.Scheduler.Lock()
	defer s.set.Scheduler.Unlock()
	for _, l := range *s.links.Load() {
		if queued += l.queue.Len(); s.Err() == nil && l.process.PID != 0 {
			pids = append(pids, l.process.PID)
		}
	}
	return pids, queued
}

// watch ends the session when l's process dies, and the process when the runtime closes.
func (s *Session) watch(l *link) {
	s.set.workers.Go(func() {
		select {
		case <-l.process.Done():
		case <-s.set.life.Done():
			s.set.Scheduler.Lock()
			l.Poll()
			busy := l.queue.Len() > 0
			s.set.Scheduler.Unlock()
			if busy || l.process.Frozen() {
				l.process.Kill("the runtime is closed")
			}
			l.process.Stop()
		}
		s.lose(l)
		l.process.Stop()
	})
}

// lose fails everything that depended on the session, of which dead is the first process to end.
func (s *Session) lose(dead *link) {
	scheduler := s.set.Scheduler
	scheduler.Lock()
	if s.Err() != nil {
		scheduler.Unlock()
		return
	}
	dead.Poll() // What it finished before it died stands.
	closed := scheduler.Err()
	crash, culprit := dead.autopsy()
	loss := cmp.Or[error](closed, &fault.Loss{Crash: crash})
	cause := func(op *sched.Op) error {
		if closed != nil {
			return closed
		}
		if op.Call == culprit {
			return &fault.Loss{Crash: crash, Role: fault.Culprit, Call: op.Call}
		}
		return &fault.Loss{Crash: crash, Role: fault.Bystander, Call: op.Call}
	}
	s.lost.Store(&loss)
	links := *s.links.Load()
	for _, l := range links {
		l.disconnect(loss)
	}
	level := hclog.Warn
	if dead.queue.Len() > 0 {
		level = hclog.Info // A caller is about to be told.
	}
	s.set.losses.Add(1)
	s.heaps.drop()
	dead.queue.Lose(cause)
	for _, l := range links {
		if l != dead {
			l.queue.Lose(cause)
			if closed == nil {
				l.process.Kill("another process of its device died")
			}
		}
	}
	blamed, worked := culprit != nil || dead.onPurpose.Load(), s.worked
	scheduler.Unlock()

	s.Device.noteLoss(loss, blamed, worked)
	close(s.accounted)
	if closed == nil {
		s.Device.logger.Log(level, "device lost", "cause", crash.Cause, "running", crash.Describe())
	}
	s.heaps.discard()
}
