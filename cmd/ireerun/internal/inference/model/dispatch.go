package model

import (
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/batch"
	"github.com/ireerun/ireerun/internal/clock"
)

// turn is what an instance runs in one call: a job, or a batch of them.
type turn struct {
	jobs []*job
	// extent is that of all the jobs together. It is zero for one that could not be batched.
	extent batch.Extent
	// limit is the time after which a batch counts as stuck.
	limit time.Duration
}

// dispatchLocked hands waiting jobs to idle instances.
func (m *Model) dispatchLocked() {
	for _, inst := range m.instances {
		if inst.idle() && !m.gatheringLocked() {
			m.assignLocked(inst)
		}
	}
	mayUseSpare := m.config.Spare && !m.stateful
	if mayUseSpare && m.queue.length > 0 && !slices.ContainsFunc(m.instances, (*instance).idle) {
		m.useSpareLocked()
	}
}

// dispatchInLocked sets the alarm. Each dispatch that leaves jobs waiting for a time sets it anew.
func (m *Model) dispatchInLocked(wait time.Duration) {
	if m.alarm != nil {
		m.alarm.Reset(wait)
		return
	}
	m.alarm = time.AfterFunc(wait, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dispatchLocked()
	})
}

func (m *Model) assignLocked(inst *instance) {
	first := m.queue.pop(inst.mayRun)
	if first == nil {
		return
	}
	t := turn{jobs: []*job{first}, extent: first.extent}
	if !inst.isSpare {
		m.fillLocked(&t)
	}
	inst.busySince = clock.Now()
	inst.slow = first.slow
	inst.batchLimit = t.limit
	for _, j := range t.jobs {
		j.waited = inst.busySince.Sub(j.arrived)
		j.inBatch = len(t.jobs) > 1
	}
	inst.turns <- t
}

// mayRun needs Model.mu.
func (inst *instance) mayRun(j *job) bool {
	switch {
	case inst.isSpare:
		return !j.slow
	case j.home != nil && j.home != inst:
		return false
	}
	return j.sequence == nil || j.sequence.unfinished[0] == j
}

// claim keeps jobs from an idle instance until release.
func (m *Model) claim(inst *instance) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	idle := inst.idle()
	if idle {
		inst.busySince = clock.Now()
		inst.slow = false
		inst.batchLimit = 0
	}
	return idle
}

// release charges the clients of a turn for the instance's time, and gives the instance its next turn.
func (m *Model) release(inst *instance, t turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	took := clock.Since(inst.busySince)
	for _, j := range t.jobs {
		m.queue.charge(j.client, took/time.Duration(len(t.jobs)))
		if j.finished() {
			m.leaveSequenceLocked(j)
		}
	}
	inst.busySince = time.Time{}
	m.dispatchLocked()
}
