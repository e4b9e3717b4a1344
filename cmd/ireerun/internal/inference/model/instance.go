package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// maxRetries bounds how often a job that was not blamed for a crash is run again, in case it is the cause after all.
	maxRetries = 2
	// checkInterval is how often an idle instance looks whether its driver has died, and a down one tries again.
	checkInterval = time.Second
)

// instance is the model loaded on processes of its own.
type instance struct {
	runtime  *core.Runtime
	module   *core.Module
	function *core.Function
	isSpare  bool
	jobs     chan *job

	// Model.mu guards the rest. busySince is zero unless the instance has a job or is recovering.
	busySince time.Time
	// slow is set if the job is known to take long.
	slow bool
	// down is why the last restart failed.
	down error
}

func (inst *instance) idle() bool { return inst.busySince.IsZero() }

func (m *Model) open(ctx context.Context, config core.Config) (*instance, error) {
	config.Logger = m.logger
	config.Lazy = true
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	inst := &instance{runtime: runtime, jobs: make(chan *job, 1)}
	options := []core.LoadOption{core.WithInterface(m.config.Function, m.config.Interface)}
	for _, p := range m.config.Parameters {
		options = append(options, core.WithParameters(p.Scope, p.Path))
	}
	inst.module, err = runtime.Load(ctx, m.config.Path, options...)
	if misfit, ok := errors.AsType[*signature.KeyError](err); ok {
		err = status.Errorf(status.InvalidArgument, "models.%s.%w", m.config.Name, misfit)
	}
	if err == nil {
		inst.function, err = pickFunction(inst.module, m.config.Function)
	}
	if err == nil {
		err = inst.module.Device().Start(ctx)
	}
	if err != nil {
		runtime.Close()
		return nil, err
	}
	return inst, nil
}

func (inst *instance) addStats(total []DeviceStats) []DeviceStats {
	for i, device := range inst.runtime.Devices() {
		if i == len(total) {
			total = append(total, DeviceStats{Name: device.Name()})
		}
		now := device.Status()
		total[i].MemoryInUse += now.MemoryInUse
		total[i].Restarts += now.Restarts
	}
	return total
}

// work runs an instance's jobs until the model closes, or until a spare is no longer needed.
func (m *Model) work(inst *instance) {
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	for {
		select {
		case j := <-inst.jobs:
			m.run(inst, j)
		case <-check.C:
			if inst.isSpare && m.dismissSpare() {
				return
			}
			if !inst.module.Ready() && m.claim(inst) {
				m.recover(inst, nil)
				m.release(inst, nil, 0)
			}
		case <-m.ctx.Done():
			return
		}
	}
}

// claim keeps jobs from an idle instance until release.
func (m *Model) claim(inst *instance) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	idle := inst.idle()
	if idle {
		inst.busySince = time.Now()
		inst.slow = false
	}
	return idle
}

// release charges the client, if any, for the instance's time, and gives the instance its next job.
func (m *Model) release(inst *instance, c *client, succeededIn time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c != nil {
		m.queue.charge(c, time.Since(inst.busySince))
	}
	if succeededIn > 0 {
		m.slowest = max(succeededIn, m.slowest-m.slowest/16)
	}
	inst.busySince = time.Time{}
	m.dispatchLocked()
}

func (m *Model) run(inst *instance, j *job) {
	if !inst.module.Ready() { // The driver died while it was idle.
		m.putBack(j)
		m.recover(inst, nil)
		m.release(inst, j.client, 0)
		return
	}
	started := time.Now()
	client := j.client
	err := m.call(inst, j)
	if err == nil {
		took := time.Since(started)
		j.finish(nil)
		m.release(inst, client, took)
		return
	}
	crashed := m.handleFailure(j, err)
	m.recover(inst, err)
	if crashed {
		m.chargeCrash(time.Since(started))
	}
	m.release(inst, client, 0)
}

// call runs a job and fetches its outputs.
func (m *Model) call(inst *instance, j *job) error {
	if err := cmp.Or(status.FromContext(j.ctx), m.checkState(j)); err != nil {
		return err
	}
	ctx, cancel := m.callContext(inst, j)
	defer cancel()
	results, err := inst.function.Call(ctx, j.args...)
	if err == nil {
		defer results.Close()
		err = m.fetch(ctx, j, results)
	}
	if err != nil && errors.Is(context.Cause(ctx), errSlow) && outcome.Of(err) == outcome.Deadline {
		return errSlow
	}
	return err
}

func (m *Model) callContext(inst *instance, j *job) (context.Context, context.CancelFunc) {
	switch {
	case m.stateful: // Stopping halfway would cost every client the state, so only the server's own limit does.
		cause := fmt.Errorf("the server's request_timeout of %v has passed", m.limits.Timeout)
		return context.WithTimeoutCause(m.ctx, m.limits.Timeout, cause)
	case inst.isSpare:
		m.mu.Lock()
		defer m.mu.Unlock()
		return context.WithTimeoutCause(j.ctx, m.stuckAfterLocked(), errSlow)
	}
	return j.ctx, func() {}
}

func (m *Model) fetch(ctx context.Context, j *job, results core.Results) error {
	var charged int64
	download := func(t *core.Tensor) (core.Array, error) {
		size, err := element.ByteSize(element.Type(t.Type()), t.Shape())
		if err == nil {
			err = j.lease.Grow(int64(size))
		}
		if outcome.Of(err) == outcome.TooLarge {
			return core.Array{}, outcome.OutOfMemory.Errorf("the result %v does not fit: %w", t, err)
		}
		if err != nil {
			return core.Array{}, err
		}
		charged += int64(size)
		return t.Download(ctx)
	}
	outputs := make([]protocol.Tensor, len(j.wanted))
	for i, wanted := range j.wanted {
		var err error
		outputs[i], err = m.signature.Load().Output(wanted, results, download)
		if err != nil {
			j.lease.Shrink(charged)
			if m.stateful && outcome.Of(err) == outcome.Overloaded { // That would tell the client to repeat the call.
				return outcome.OutOfMemory.Errorf("the call ran, but its results are lost: %w", err)
			}
			return err
		}
	}
	j.outputs = outputs
	return nil
}
