package model

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core"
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
	// alarm dispatches again when the busy instances will count as stuck.
	alarm *time.Timer

	// retiredMu guards retired, the figures of earlier spares. It is held while a spare is dismissed, so that Stats
	// counts each exactly once, and it is taken before Model.mu.
	retiredMu sync.Mutex
	retired   []DeviceStats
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
			wait = max(wait, m.stuckAfterLocked()-time.Since(inst.busySince))
		}
	}
	s := &m.spare
	switch {
	case m.ctx.Err() != nil:
	case wait > 0 && s.alarm != nil:
		s.alarm.Reset(wait)
	case wait > 0:
		s.alarm = time.AfterFunc(wait, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.dispatchLocked()
		})
	case s.instance != nil && s.instance.idle():
		s.lastUsed = time.Now()
		m.assignLocked(s.instance)
	case !s.started && time.Since(s.failedAt) > spareLinger:
		s.started = true
		m.workers.Go(m.runSpare)
	}
}

func (m *Model) runSpare() {
	m.logger.Warn("every instance is stuck, so a spare one starts")
	config := m.config.Runtime
	config.Devices = spareDevices(config.Devices)
	inst, err := m.open(m.ctx, config)
	if err == nil {
		defer inst.runtime.Close()
		err = m.checkFiles()
	}
	m.mu.Lock()
	if err != nil {
		m.spare.started = false
		m.spare.failedAt = time.Now()
		m.mu.Unlock()
		m.logger.Warn("the spare instance did not start", "error", err)
		return
	}
	inst.isSpare = true
	m.spare.instance = inst
	m.spare.lastUsed = time.Now()
	m.dispatchLocked()
	m.mu.Unlock()
	m.work(inst)
}

// dismissSpare reports whether the spare has gone unused for long enough, and if so takes it out of service.
func (m *Model) dismissSpare() bool {
	s := &m.spare
	s.retiredMu.Lock()
	defer s.retiredMu.Unlock()
	m.mu.Lock()
	inst := s.instance
	unused := inst.idle() && time.Since(s.lastUsed) > spareLinger
	if unused {
		s.instance = nil
		s.started = false
	}
	m.mu.Unlock()
	if unused {
		s.retired = inst.addStats(s.retired)
		for i := range s.retired {
			s.retired[i].MemoryInUse = 0
		}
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
