package model

import (
	"context"
	"fmt"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/batch"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/status"
)

// Request is an inference, with what the server knows of it.
type Request struct {
	*protocol.Request
	// Client is any name that tells the sender from others.
	Client string
	// Lease is charged for the inputs, and then for the outputs in their place.
	Lease *budget.Lease
	// Pipelined means that the sender may have sent its sequence's next request without waiting for this one's answer.
	Pipelined bool
}

// job is a request on its way through a model.
type job struct {
	ctx     context.Context
	args    []any
	wanted  []protocol.Selection
	lease   *budget.Lease
	arrived time.Time
	// extent is zero unless the job could be part of a batch.
	extent batch.Extent

	// home is the instance that has the job's state, or nil.
	home     *instance
	stateID  int64
	sequence *sequence
	// place says whether the job starts or ends its sequence.
	place     protocol.Sequence
	pipelined bool

	// Model.mu guards these.
	client *client
	// mostRows bounds the batches that the job may be part of. With zero it runs alone.
	mostRows int
	inBatch  bool
	// begun is set once a call with state can no longer be kept from running.
	begun bool
	// waited is the time until the job's latest turn began.
	waited time.Duration

	// slow is set once the job has run too long on the spare.
	slow bool
	// ran is set once its call has succeeded, whatever becomes of the results.
	ran     bool
	retries int

	// These are set before done is closed. hold is how long the answer is to be held back.
	outputs []protocol.Tensor
	took    timing
	hold    time.Duration
	err     error
	done    chan struct{}
}

func (j *job) finish(err error) {
	j.args = nil // The lease may no longer be charged for them.
	j.err = err
	close(j.done)
}

func (j *job) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// Pending is a request that has its place in a model's queue.
type Pending struct {
	model *Model
	job   *job
	id    string
	// sample is a copy of the request, if the family still needs one.
	sample *protocol.Request
}

// Submit queues a request. Unless it fails, Wait must follow. The context governs the request, and must have a deadline.
func (m *Model) Submit(ctx context.Context, r Request) (*Pending, error) {
	j := &job{
		ctx:       ctx,
		lease:     r.Lease,
		arrived:   clock.Now(),
		stateID:   r.StateID,
		place:     r.Sequence,
		pipelined: r.Pipelined,
		done:      make(chan struct{}),
	}
	pending := &Pending{model: m, job: j, id: r.ID, sample: m.sampleOf(r.Request)}
	err := m.prepare(j, r.Request)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		err = m.enqueueLocked(r.Client, j)
	}
	if err != nil {
		m.countRequestLocked(j, err)
		return nil, err
	}
	m.unanswered++
	return pending, nil
}

func (m *Model) prepare(j *job, request *protocol.Request) (err error) {
	j.args, err = m.signature.Arguments(request)
	if err != nil {
		return err
	}
	j.wanted, err = m.signature.Select(request)
	if err != nil || m.layout == nil {
		return err
	}
	if extent, joins := m.layout.Measure(j.args); joins {
		j.extent = extent
		j.mostRows = m.config.MaxBatchSize
	}
	return nil
}

// enqueueLocked changes nothing if it fails.
func (m *Model) enqueueLocked(client string, j *job) error {
	if err := m.findStateLocked(j); err != nil {
		return err
	}
	if err := m.outageLocked(j.home); err != nil {
		return err
	}
	var evicted *job
	if m.queue.length >= m.shared.QueueDepth {
		evicted = m.queue.evictFor(client)
		if evicted == nil {
			return m.overloaded()
		}
	}
	m.queue.push(client, j)
	if j.sequence != nil {
		m.joinSequenceLocked(j)
	}
	if evicted != nil {
		m.dropLocked(evicted, m.overloaded())
	}
	m.dispatchLocked()
	return nil
}

func (m *Model) overloaded() error {
	return outcome.Overloaded.Errorf("the model %s is overloaded: its queue_depth of %d is reached; try again later",
		m.config.Name, m.shared.QueueDepth)
}

// findStateLocked tells a job which state it is for, and so where it must run.
func (m *Model) findStateLocked(j *job) error {
	switch {
	case !m.stateful:
		j.stateID = 0
		return nil
	case j.place.ID != "":
		return m.findSequenceLocked(j)
	case j.stateID == 0:
		j.stateID = m.stateID
	}
	j.home = m.instances[0]
	return nil
}

// dropLocked answers a job that is not in the queue.
func (m *Model) dropLocked(j *job, err error) {
	j.finish(err)
	m.leaveSequenceLocked(j)
}

// Wait returns the request's answer.
func (p *Pending) Wait() (*protocol.Response, error) {
	m, j := p.model, p.job
	err := withCause(j.ctx, m.await(j))
	m.mu.Lock()
	m.countRequestLocked(j, err)
	m.unanswered--
	if m.unanswered == 0 {
		m.emptied.Broadcast()
	}
	m.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if p.sample != nil {
		m.family.sample.Store(p.sample)
		m.refusedSample.Store(false)
	}
	return &protocol.Response{Model: m.config.Name, Version: m.Version(), ID: p.id, StateID: j.stateID, Outputs: j.outputs}, nil
}

func (m *Model) await(j *job) error {
	select {
	case <-j.done:
	case <-j.ctx.Done():
		if err := m.abandon(j); err != nil {
			return err
		}
		<-j.done // A call ends at once, and says where it was.
	}
	if j.hold > 0 {
		deadline, _ := j.ctx.Deadline()
		select {
		case <-time.After(min(j.hold, time.Until(deadline)/2)):
		case <-j.ctx.Done():
		}
	}
	return j.err
}

// abandon deals with a job whose context has ended. It returns the answer if the job's call goes on without it.
func (m *Model) abandon(j *job) error {
	cause := status.FromContext(j.ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case j.finished():
	case m.queue.remove(j):
		m.dropLocked(j, m.endedInQueue(cause))
	case j.inBatch:
		return fmt.Errorf("%w while the request ran in a batch", cause)
	case j.begun:
		return fmt.Errorf("%w; the call runs on, so that the model's state stays whole", cause)
	}
	return nil
}

func (m *Model) endedInQueue(cause error) error {
	return fmt.Errorf("%w while the request waited in the queue of the model %s", cause, m.config.Name)
}

// withCause replaces a cancellation with the context's cause, so that one from a shutdown has the shutdown's outcome.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && outcome.Of(err) == outcome.Cancelled {
		return cause
	}
	return err
}
