package model

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
)

const (
	// An instance is stuck when it has been busy for stuckFactor times the slowest recent call, and at least minStuckAfter.
	// Before any call has succeeded, the time is firstStuckAfter.
	stuckFactor     = 4
	minStuckAfter   = 250 * time.Millisecond
	firstStuckAfter = time.Second
	// spareKillTimeout is short because the spare is there to keep the queue moving.
	spareKillTimeout = 20 * time.Millisecond
	// spareLinger is how long an unused spare stays, and how long after a failed start the next is tried.
	spareLinger = time.Minute
)

// errSlow ends a call on the spare that takes too long. The job goes back to wait for an ordinary instance.
var errSlow = errors.New("the call is too slow for the spare instance")

// spare is an instance that runs quick jobs while all the others are stuck, as in a kernel that never ends.
// No job can hold it up in turn, since it gives each only as long as it takes to count as stuck.
type spare struct {
	instance *instance
	// started is set from the start of its loading until it is dismissed.
	started            bool
	lastUsed, failedAt time.Time
}

// stuckAfterLocked returns how long an instance must be busy to count as stuck.
func (m *Model) stuckAfterLocked() time.Duration {
	if m.slowest == 0 {
		return firstStuckAfter
	}
	return max(stuckFactor*m.slowest, minStuckAfter)
}

// useSpareLocked starts the spare or gives it a job, once every other instance is stuck.
// It is called when jobs wait and no ordinary instance is idle.
func (m *Model) useSpareLocked() {
	var wait time.Duration
	for _, inst := range m.instances {
		if !inst.slow {
			wait = max(wait, max(m.stuckAfterLocked(), inst.batchLimit)-clock.Since(inst.busySince))
		}
	}
	s := &m.spare
	switch {
	case m.ctx.Err() != nil:
	case wait > 0:
		m.dispatchInLocked(wait)
	case s.instance != nil && s.instance.idle():
		s.lastUsed = time.Now()
		m.assignLocked(s.instance)
	case !s.started && time.Since(s.failedAt) > spareLinger:
		s.started = true
		m.workers.Go(m.runSpare)
	}
}

func (m *Model) runSpare() {
	inst, err := m.openSpare()
	m.mu.Lock()
	if err != nil {
		m.spare.started = false
		m.spare.failedAt = time.Now()
		m.mu.Unlock()
		m.logger.Warn("every instance is stuck, and a spare one cannot start", "error", err)
		return
	}
	inst.isSpare = true
	m.spare.instance = inst
	m.spare.lastUsed = time.Now()
	m.dispatchLocked()
	m.mu.Unlock()
	m.logger.Warn("every instance is stuck, so a spare one has started")
	m.work(inst)
	m.family.close(inst)
}

func (m *Model) openSpare() (*instance, error) {
	config := m.config.Runtime
	if err := m.instances[0].checkRoom(config.Devices); err != nil {
		return nil, err
	}
	config.Devices = spareDevices(config.Devices)
	inst, err := m.open(m.ctx, config)
	if err != nil {
		return nil, err
	}
	if !m.files.Same(m.config.Files()) { // It would serve another model than the other instances do.
		m.family.close(inst)
		return nil, errors.New("the model's files have been replaced since it was loaded; " + howToRescan())
	}
	return inst, nil
}

func howToRescan() string {
	if runtime.GOOS == "windows" {
		return "they are loaded by --poll_interval, a load call or a restart"
	}
	return "send SIGHUP to load them"
}

// dismissSpare reports whether the spare has gone unused for long enough, and if so takes it out of service.
func (m *Model) dismissSpare() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.spare
	unused := s.instance.idle() && time.Since(s.lastUsed) > spareLinger
	if unused {
		s.instance = nil
		s.started = false
	}
	return unused
}

// spareDevices returns a copy of devices and of their fallbacks that are killed quickly and always restarted.
func spareDevices(devices []core.DeviceConfig) []core.DeviceConfig {
	devices = slices.Clone(devices)
	for i := range devices {
		d := &devices[i]
		d.KillTimeout = spareKillTimeout
		d.Restart.Never = false
		d.Fallback = spareDevices(d.Fallback)
	}
	return devices
}
