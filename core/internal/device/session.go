package device

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/sched"
)

// Session is one life of a device's driver.
type Session struct {
	*command.Engine
	Device *Device

	config     Config
	generation uint16
	fellBack   error
	driver     *link.Link
	providers  providers

	// mu is held to change links or lost, so that no link is added once the session is lost. Readers need no lock.
	mu    sync.Mutex
	links atomic.Pointer[[]*link.Link] // The driver's first.
	lost  atomic.Pointer[error]
	// accounted is closed once the device knows of the loss.
	accounted chan struct{}
}

func openSession(d *Device, config Config, generation uint16) (*Session, error) {
	s := &Session{Device: d, config: config, generation: generation, accounted: make(chan struct{})}
	s.providers = providers{lock: make(chan struct{}, 1), started: map[string]*Provider{}, listed: map[string][]hal.Kernel{}}
	entry, err := d.set.findDriver(config)
	if err != nil {
		return nil, err
	}
	s.driver, err = s.openDriver(entry)
	if err != nil {
		return nil, fmt.Errorf("cannot open device %s: %w", cmp.Or(config.Name, config.Driver), err)
	}
	s.links.Store(&[]*link.Link{s.driver})
	if firstStart := generation == 0; firstStart && config.Sandbox && s.driver.Info.Private {
		s.warnOfWithheldMasks()
	}
	return s, nil
}

// warnOfWithheldMasks is for variables such as CUDA_VISIBLE_DEVICES, without which an index means another GPU.
func (s *Session) warnOfWithheldMasks() {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		isGiven := slices.ContainsFunc(s.config.Env, func(given string) bool { return strings.HasPrefix(given, name+"=") })
		if strings.HasSuffix(name, "_VISIBLE_DEVICES") && !isGiven {
			s.Device.logger.Warn("the sandbox withholds a variable that chooses GPUs; put it in the device's env", "variable", name)
		}
	}
}

// Err returns why the session has ended, or nil.
func (s *Session) Err() error {
	if err := s.lost.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Session) currentLinks() []*link.Link { return *s.links.Load() }

// addLink makes a provider's process part of the session, unless that has ended.
func (s *Session) addLink(l *link.Link) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	s.links.Store(new(append(slices.Clone(s.currentLinks()), l)))
	s.watch(l)
	return nil
}

// AwaitCalm waits until no process of the session is busy with cancelled work.
func (s *Session) AwaitCalm(ctx context.Context) error {
	for _, l := range s.currentLinks() {
		if err := l.Queue.AwaitCalm(ctx); err != nil {
			return err
		}
	}
	return nil
}

// watch ends the session when l's process dies, and the process when the runtime closes.
func (s *Session) watch(l *link.Link) {
	set := s.Device.set
	set.workers.Go(func() {
		select {
		case <-l.Process.Done():
		case <-set.life.Done():
			l.Queue.Poll()
			if l.Queue.Len() > 0 || l.Process.Frozen() {
				l.Process.Kill("the runtime is closed")
			}
			l.Process.Stop()
		}
		s.lose(l)
		l.Process.Stop()
	})
}

// lose fails everything that depended on the session, of which dead is the first process to end.
func (s *Session) lose(dead *link.Link) {
	dead.Queue.Poll() // What it finished before it died stands.
	crash := dead.CrashReport()
	closed := s.Device.set.Scheduler.Err()
	loss := cmp.Or[error](closed, &fault.Loss{Crash: crash})
	if !s.markLost(loss) {
		return
	}

	// Memory is marked as lost before any caller is woken, so that none can read what the crash may have spoilt.
	links := s.currentLinks()
	for _, l := range links {
		l.Disconnect(loss)
	}
	s.Memory.Drop(loss)
	cause := func(call *sched.Call) error { return fault.Interrupted(loss, call.Outermost()) }
	dead.Queue.Fail(cause)
	for _, l := range links {
		if l == dead {
			continue
		}
		l.Queue.Fail(cause)
		if closed == nil {
			l.Process.Kill("another process of its device died")
		}
	}

	blamed := crash.Culprit != nil || dead.KilledOnPurpose()
	s.Device.noteLoss(loss, blamed, slices.ContainsFunc(links, (*link.Link).Worked))
	close(s.accounted)
	if closed == nil {
		s.Device.logger.Warn("device lost", "cause", strings.TrimSpace(crash.Cause+" "+crash.Activity()))
	}
	s.Memory.Discard()
}

// markLost reports whether loss is the session's first.
func (s *Session) markLost(loss error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost.CompareAndSwap(nil, &loss)
}
