package model

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/batch"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/status"
)

// tooLargeTime is how long a size that did not fit is avoided. One odd request may have been the cause.
const tooLargeTime = time.Minute

// batching is what a model has learnt from its batches.
type batching struct {
	cost batch.Cost
	// misfit is set once a batch's outputs could not be cut. No other is formed after that.
	misfit bool
	// tooLarge is the bytes of input of the latest batch that no free memory would have held.
	tooLarge      int64
	tooLargeUntil time.Time
	// warned is set once the log has said that a batch failed.
	warned bool
}

// planBatches sets the layout, if the settings ask for batches.
func (m *Model) planBatches(ctx context.Context) error {
	c := m.config
	if c.MaxBatchSize == 0 {
		if len(c.Pads) > 0 || c.MaxBatchDelay > 0 {
			m.logger.Warn("pad values and max_batch_delay have no effect without max_batch_size")
		}
		return nil
	}
	if c.MaxBatchSize > 1 && slices.ContainsFunc(c.Runtime.Devices, func(d core.DeviceConfig) bool { return d.ZeroMemory }) {
		m.logger.Warn("zero_memory does not separate the requests of one batch; for tenants that must not meet, leave out max_batch_size")
	}
	pads, err := m.readPads(ctx)
	if err != nil {
		return err
	}
	m.layout, err = batch.NewLayout(m.signature.Inputs, m.signature.Outputs, pads)
	if m.stateful {
		err = errors.New("the module keeps state between calls, so its requests cannot be joined")
	}
	if err != nil {
		return status.Errorf(status.InvalidArgument, "models.%s.max_batch_size: %w", c.Name, err)
	}
	return nil
}

// gatheringLocked reports whether the jobs in the queue should wait for more to join them, and if so sets the alarm.
// None waits for longer than max_batch_delay, or than half of the time that it has.
func (m *Model) gatheringLocked() bool {
	if m.config.MaxBatchDelay == 0 || m.misfit || m.queue.length == 0 || m.queue.length >= m.shared.QueueDepth {
		return false
	}
	wait := m.config.MaxBatchDelay
	rows := 0
	for j := range m.queue.all {
		deadline, _ := j.ctx.Deadline()
		waited := clock.Since(j.arrived)
		patience := min(m.config.MaxBatchDelay, waited/2+time.Until(deadline)/2)
		wait = min(wait, patience-waited)
		rows += j.extent.Rows
		if wait <= 0 || rows >= j.mostRows {
			return false
		}
	}
	m.dispatchInLocked(wait)
	return true
}

// fillLocked adds waiting jobs to a turn that has one, for as long as that saves time.
func (m *Model) fillLocked(t *turn) {
	first := t.jobs[0]
	if m.misfit || first.extent.Rows >= first.mostRows {
		return
	}
	mostRows := first.mostRows
	timeLeft := first.timeForBatch()
	for _, j := range m.partnersLocked(first) {
		if t.extent.Rows+j.extent.Rows > min(mostRows, j.mostRows) {
			continue
		}
		merged, joins := m.layout.Merge(t.extent, j.extent)
		if !joins || !m.cost.PaddingPays(merged.Bytes-t.extent.Bytes-j.extent.Bytes) {
			continue
		}
		if merged.Bytes >= m.tooLarge && time.Now().Before(m.tooLargeUntil) {
			continue
		}
		if m.cost.Expected(merged.Bytes) > min(timeLeft, j.timeForBatch()) {
			continue
		}
		m.queue.take(j)
		t.jobs = append(t.jobs, j)
		t.extent = merged
		mostRows = min(mostRows, j.mostRows)
		timeLeft = min(timeLeft, j.timeForBatch())
	}
	if len(t.jobs) > 1 {
		t.limit = m.batchLimitLocked(*t)
	}
}

// timeForBatch returns how long a job's batch may be expected to take. The rest of its time allows for a slow call.
func (j *job) timeForBatch() time.Duration {
	deadline, _ := j.ctx.Deadline()
	return time.Until(deadline) / 2
}

// partnersLocked returns the waiting jobs that could join one: first those that need the least padding, then the oldest.
func (m *Model) partnersLocked(first *job) []*job {
	var partners []*job
	padding := map[*job]int64{}
	for j := range m.queue.all {
		if j.mostRows == 0 {
			continue
		}
		if merged, joins := m.layout.Merge(first.extent, j.extent); joins {
			partners = append(partners, j)
			padding[j] = merged.Bytes - first.extent.Bytes - j.extent.Bytes
		}
	}
	slices.SortFunc(partners, func(a, b *job) int {
		return cmp.Or(cmp.Compare(padding[a], padding[b]), a.arrived.Compare(b.arrived))
	})
	return partners
}

// batchLimitLocked returns the time after which a batch is given up, since one of its requests may never end.
func (m *Model) batchLimitLocked(t turn) time.Duration {
	generous, known := m.cost.Generous(t.extent.Bytes)
	if !known {
		return firstStuckAfter * time.Duration(len(t.jobs))
	}
	return max(stuckFactor*generous, 2*m.stuckAfterLocked())
}
