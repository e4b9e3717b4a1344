package model

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// checkState refuses a job that was meant for an earlier state. Only the one instance's worker changes the state's id.
func (m *Model) checkState(j *job) error {
	switch {
	case j.stateID == m.stateID:
		return nil
	case m.stateLoss == "":
		return outcome.StateLost.Errorf("the model %s has the state %d, not %d, which may be that of another server",
			m.config.Name, m.stateID, j.stateID)
	}
	return outcome.StateLost.Errorf("the state %d of the model %s is lost, and it has started afresh; "+
		"this request did not run, and is not to blame; the last loss was caused by: %s",
		j.stateID, m.config.Name, m.stateLoss)
}

// handleFailure answers a job that failed, or queues it again. It reports whether the answer is a crash.
func (m *Model) handleFailure(j *job, err error) bool {
	if errors.Is(err, core.ErrStateLost) {
		err = fmt.Errorf("%w\n  the server resets it now, and it starts afresh with a new state_id", err)
	}
	crash, crashed := errors.AsType[*core.CrashError](err)
	switch {
	case errors.Is(err, errSlow):
		j.slow = true
		m.putBack(j)
	case !crashed:
		j.finish(err)
	case crash.Retryable && !m.stateful && j.retries < maxRetries:
		j.retries++
		m.retries.Add(1)
		m.putBack(j)
	default:
		m.mu.Lock()
		j.hold = time.Until(m.crashesPaidAt)
		m.mu.Unlock()
		j.finish(err)
		return true
	}
	return false
}

// putBack queues a job again, unless it has ended: its caller may be past looking for it in the queue.
func (m *Model) putBack(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := status.FromContext(j.ctx); err != nil {
		j.finish(err)
		return
	}
	m.queue.putBack(j)
	m.dispatchLocked()
}

// chargeCrash counts against the crashes' share the time from the start of a crashed call to the end of the restart.
func (m *Model) chargeCrash(took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	debt := max(time.Until(m.crashesPaidAt), -crashAllowance) + took*crashShare
	m.crashesPaidAt = time.Now().Add(min(debt, m.limits.Timeout))
}

// recover returns when the instance can take a job, or the model is closed. The cause is the last job's error, if any.
func (m *Model) recover(inst *instance, cause error) {
	for {
		// This also waits for cancelled work to end or be killed. A stateless module that is well returns at once.
		err := inst.module.Prepare(m.ctx)
		if errors.Is(err, core.ErrStateLost) {
			m.loseState(cause, err)
			err = inst.module.Reset(m.ctx)
		}
		if m.ctx.Err() != nil {
			return
		}
		m.setDown(inst, err)
		if err == nil {
			return
		}
		select {
		case <-time.After(checkInterval):
		case <-m.ctx.Done():
		}
	}
}

// loseState notes the first line of the cause. The others speak of the call that was there, and would seem to blame another.
func (m *Model) loseState(ofJob, ofModule error) {
	cause := ofModule
	if errors.Is(ofJob, core.ErrStateLost) {
		cause = ofJob
	}
	if crash, ok := errors.AsType[*core.CrashError](cause); ok {
		cause = crash
	}
	line, _, _ := strings.Cut(cause.Error(), "\n")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stateID = max(m.stateID+1, time.Now().UnixMicro())
	m.stateLoss = line
	m.logger.Warn("the model's state is lost, so it starts afresh", "cause", line)
}

func (m *Model) setDown(inst *instance, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err == nil || inst.down != nil:
	case errors.Is(err, core.ErrDataLoss):
		m.logger.Error("the model is down until the server is restarted", "error", err)
	default:
		m.logger.Error("cannot restart; trying again every second", "error", err)
	}
	inst.down = err
	if err := m.outageLocked(); err != nil {
		m.queue.failAll(err)
	}
}
