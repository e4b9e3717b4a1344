package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// Crashes may take one part in crashShare of a model's time, after a first allowance, before answers are held back.
	crashShare     = 10
	crashAllowance = time.Second
)

// checkState refuses a job that was meant for an earlier state. Only the first instance's worker changes the state's id.
func (m *Model) checkState(j *job) error {
	switch {
	case j.stateID == m.stateID:
		return nil
	case m.stateLoss == "":
		return outcome.StateLost.Errorf("the model %s has the state %d, not %d, which may be that of another server or version",
			m.config.Name, m.stateID, j.stateID)
	}
	return outcome.StateLost.Errorf("the state %d of the model %s is lost, and it has started afresh; "+
		"this request did not run, and is not to blame; the last loss was caused by: %s",
		j.stateID, m.config.Name, m.stateLoss)
}

// handleFailure answers a job that failed, or queues it again. It reports whether the answer is a crash.
func (m *Model) handleFailure(t turn, err error) bool {
	j := t.jobs[0]
	err = explainLoss(j, err)
	crash, crashed := errors.AsType[*core.CrashError](err)
	switch {
	case errors.Is(err, errSlow):
		j.slow = true
		m.putBack(j)
	case !crashed:
		m.fail(j, err)
	case crash.Retryable && !m.stateful && j.retries < maxRetries:
		j.retries++
		m.family.Retries.Add(1)
		m.putBack(j)
	default:
		m.mu.Lock()
		j.hold = time.Until(m.crashesPaidAt)
		m.mu.Unlock()
		m.fail(j, err)
		return true
	}
	return false
}

// fail settles a job's sequence as it answers the job, so that a request sent after that answer is not taken for one sent ahead.
func (m *Model) fail(j *job, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropLocked(j, err)
}

// explainLoss says what becomes of a state that a job's failure has damaged.
func explainLoss(j *job, err error) error {
	switch {
	case !errors.Is(err, core.ErrStateLost):
		return err
	case j.sequence == nil:
		return fmt.Errorf("%w\n  the server resets it now, and it starts afresh with a new state_id", err)
	}
	err = fmt.Errorf("%w\n  the sequence %s is lost; begin again with sequence_start", err, j.sequence.id)
	if outcome.Of(err) == outcome.DeviceLost { // That would tell the client to repeat the call.
		return outcome.StateLost.Errorf("%w", err)
	}
	return err
}

// putBack queues jobs again, ahead of their clients' others.
// It answers those that have ended, since their callers may be past looking for them in the queue.
func (m *Model) putBack(jobs ...*job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range slices.Backward(jobs) {
		j.inBatch = false
		if err := status.FromContext(j.ctx); err != nil {
			m.dropLocked(j, m.endedInQueue(err))
		} else {
			m.queue.putBack(j)
		}
	}
	m.dispatchLocked()
}

// chargeCrash counts against the crashes' share the time from the start of a crashed call to the end of the restart.
func (m *Model) chargeCrash(took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	debt := max(time.Until(m.crashesPaidAt), -crashAllowance) + took*crashShare
	m.crashesPaidAt = time.Now().Add(min(debt, m.shared.Timeout))
}

// recover returns when the instance can take a job, or the model is closed. The cause is the error of the last job, if any.
func (m *Model) recover(inst *instance, last *job, cause error) {
	for {
		// This also waits for cancelled work to end or be killed. A stateless module that is well returns at once.
		err := inst.module.Prepare(m.ctx)
		m.checkSequences(inst, last, cause)
		if errors.Is(err, core.ErrStateLost) {
			m.loseState(causeOfLoss(cause, err))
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

// causeOfLoss returns only a first line. The others speak of the call that was there, and would seem to blame another.
func causeOfLoss(ofJob, ofModule error) string {
	cause := ofModule
	if errors.Is(ofJob, core.ErrStateLost) {
		cause = ofJob
	}
	if crash, ok := errors.AsType[*core.CrashError](cause); ok {
		cause = crash
	}
	return firstLine(cause)
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// loseState notes that the state which requests outside any sequence share starts afresh.
func (m *Model) loseState(cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stateID = m.family.newStateID()
	m.stateLoss = cause
	m.logger.Warn("the model's state is lost, so it starts afresh", "cause", cause)
}

func (m *Model) setDown(inst *instance, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err == nil || inst.down != nil:
	case errors.Is(err, core.ErrDataLoss):
		m.logger.Error("the model is down until the server is restarted, or rescans its models", "error", err)
	default:
		m.logger.Error("cannot restart; trying again every second", "error", err)
	}
	inst.down = err
	if err == nil {
		return
	}
	for _, j := range slices.Collect(m.queue.all) {
		if outage := m.outageLocked(j.home); outage != nil && m.queue.remove(j) {
			m.dropLocked(j, outage)
		}
	}
}
