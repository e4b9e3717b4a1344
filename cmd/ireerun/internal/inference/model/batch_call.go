package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
)

var (
	errMisfit     = errors.New("a batch's outputs do not follow its inputs")
	errCrowdedOut = errors.New("other calls may have held the memory")
)

// callBatch runs a turn of several jobs, and answers them. If it fails, it has answered none.
func (m *Model) callBatch(inst *instance, t turn) error {
	ctx, cancel := m.batchContext(t)
	defer cancel()
	overlapped, err := inst.traffic.run(func() error { return m.callBatchIn(ctx, inst, t) })
	if overlapped && mayFitLater(err) {
		return fmt.Errorf("%w: %w", errCrowdedOut, err)
	}
	return err
}

func (m *Model) callBatchIn(ctx context.Context, inst *instance, t turn) error {
	lease := m.shared.Budget.Lease()
	defer lease.Close()
	if err := lease.Grow(t.extent.Bytes); err != nil {
		return err
	}

	started := clock.Now()
	var requests [][]any
	for _, j := range t.jobs {
		requests = append(requests, j.args)
	}
	args := m.layout.Join(t.extent, requests)
	joined := clock.Now()
	results, err := inst.function.Call(ctx, args...)
	if err != nil {
		return err
	}
	defer results.Close()

	ran := clock.Now()
	wanted := wantedByAny(t.jobs)
	if err := charge(ctx, lease, wanted, results, 2); err != nil { // The second copy is for the jobs' parts.
		return err
	}
	outputs, err := m.download(ctx, wanted, results)
	if err != nil {
		return err
	}
	wholes := make([]protocol.Tensor, len(m.signature.Outputs))
	for i, w := range wanted {
		if err := m.layout.Check(w.Index, t.extent, outputs[i].Array); err != nil {
			return fmt.Errorf("%w: %w", errMisfit, err)
		}
		wholes[w.Index] = outputs[i]
	}
	took := timing{input: joined.Sub(started), run: ran.Sub(joined), output: clock.Since(ran)}
	m.countCall(t, took)
	row := 0
	for _, j := range t.jobs {
		j.took = took
		m.answerFrom(wholes, lease, row, j)
		row += j.extent.Rows
	}
	return nil
}

// batchContext ends when the batch is stuck, or when no job waits for it any more.
func (m *Model) batchContext(t turn) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(m.ctx, t.limit, fmt.Errorf("the batch has run for %v, far longer than usual", t.limit))
	var gone atomic.Int64
	var stops []func() bool
	for _, j := range t.jobs {
		stops = append(stops, context.AfterFunc(j.ctx, func() {
			if gone.Add(1) == int64(len(t.jobs)) {
				cancel()
			}
		}))
	}
	return ctx, func() {
		cancel()
		for _, stop := range stops {
			stop()
		}
	}
}

func wantedByAny(jobs []*job) []protocol.Selection {
	var all []protocol.Selection
	for _, j := range jobs {
		for _, wanted := range j.wanted {
			wanted.Binary = false
			if !slices.Contains(all, wanted) {
				all = append(all, wanted)
			}
		}
	}
	return all
}

// answerFrom gives a job its part of a batch's outputs, in which its rows begin at first. The batch's lease pays for that.
func (m *Model) answerFrom(wholes []protocol.Tensor, lease *budget.Lease, first int, j *job) {
	var size int64
	for _, wanted := range j.wanted {
		size += m.layout.PartSize(wanted.Index, j.extent, wholes[wanted.Index].Array)
	}
	if err := lease.Pass(j.lease, size); err != nil {
		j.finish(err)
		return
	}
	for _, wanted := range j.wanted {
		whole := wholes[wanted.Index]
		part := m.layout.Cut(wanted.Index, j.extent, first, whole.Array)
		j.outputs = append(j.outputs, protocol.Tensor{Name: whole.Name, Array: part, Binary: wanted.Binary})
	}
	j.finish(nil)
}

// breakUp queues the jobs of a failed batch again, and reports whether it crashed. Each then runs alone, so the one
// that is to blame gets its own error. Halving the batch instead would cost a restart for each half that crashes.
// Only a batch that was too large for some memory is halved.
func (m *Model) breakUp(t turn, err error) (crashed bool) {
	mostRows := 0
	switch outcome.Of(err) {
	case outcome.OutOfMemory, outcome.Overloaded, outcome.TooLarge:
		mostRows = t.extent.Rows / 2
	case outcome.Cancelled: // Every job has ended.
		m.putBack(t.jobs...)
		return false
	}
	m.family.BrokenBatches.Add(1)
	m.mu.Lock()
	for _, j := range t.jobs {
		j.mostRows = mostRows
	}
	if mostRows > 0 && outcome.Of(err) != outcome.Overloaded && !errors.Is(err, errCrowdedOut) {
		m.tooLarge = t.extent.Bytes
		m.tooLargeUntil = time.Now().Add(tooLargeTime)
	}
	m.logBrokenBatchLocked(err)
	m.mu.Unlock()
	m.putBack(t.jobs...)
	crash, crashed := errors.AsType[*core.CrashError](err)
	return crashed && crash.Culprit
}

// logBrokenBatchLocked warns only once, since a client can make batches fail at will.
func (m *Model) logBrokenBatchLocked(err error) {
	log := m.logger.Debug
	if !m.warned {
		log = m.logger.Warn
	}
	m.warned = true
	if errors.Is(err, errMisfit) {
		m.misfit = true
		m.logger.Warn("requests are no longer batched", "cause", err)
		return
	}
	log("a batch failed, so its requests run apart", "cause", err)
}
