package model

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/rawdevice"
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
	// onGPU is set if the module's device has memory of its own.
	onGPU   bool
	traffic *traffic
	turns   chan turn

	// Model.mu guards the rest. busySince is zero unless the instance has a turn or is recovering.
	busySince time.Time
	// slow is set if the job is known to take long.
	slow bool
	// batchLimit is that of the turn.
	batchLimit time.Duration
	// down is why the last restart failed.
	down error
}

func (inst *instance) idle() bool { return inst.busySince.IsZero() }

func (inst *instance) isUp() bool { return inst.down == nil }

// open returns an instance for the family to close.
func (m *Model) open(ctx context.Context, config core.Config) (*instance, error) {
	config.Logger = m.logger
	config.Lazy = true
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	inst := &instance{runtime: runtime, turns: make(chan turn, 1)}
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
	var session rawdevice.Session
	if err == nil {
		session, err = rawdevice.Open(ctx, inst.module.Device())
	}
	if err != nil {
		runtime.Close()
		return nil, err
	}
	inst.onGPU = session.PrivateMemory()
	inst.traffic = m.shared.Memory.trafficOf(inst, config.Devices)
	m.family.add(inst)
	return inst, nil
}

// pickFunction returns the export of that name, or else the obvious one.
func pickFunction(module *core.Module, name string) (*core.Function, error) {
	if name != "" {
		return module.Function(name)
	}
	var names []string
	for _, f := range module.Functions() {
		if f.Name() == "main" {
			return f, nil
		}
		if !strings.HasPrefix(f.Name(), "__") && !strings.Contains(f.Name(), "$") {
			names = append(names, f.Name())
		}
	}
	if len(names) != 1 {
		return nil, status.Errorf(status.InvalidArgument, "the module has no function main; set the model's function to one of %v",
			names)
	}
	return module.Function(names[0])
}

// work runs an instance's turns until the model closes, or until a spare is no longer needed.
func (m *Model) work(inst *instance) {
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	for {
		select {
		case t := <-inst.turns:
			m.run(inst, t)
			m.release(inst, t)
		case <-check.C:
			if inst.isSpare && m.dismissSpare() {
				return
			}
			if !inst.module.Ready() && m.claim(inst) {
				m.recover(inst, nil, nil)
				m.release(inst, turn{})
			}
		case <-m.ctx.Done():
			return
		}
	}
}

// run answers each job of a turn or queues it again, and leaves the instance fit for the next.
func (m *Model) run(inst *instance, t turn) {
	if !inst.module.Ready() { // The driver died while it was idle.
		m.putBack(t.jobs...)
		m.recover(inst, nil, nil)
		return
	}
	started := time.Now()
	call, handleFailure := m.call, m.handleFailure
	if len(t.jobs) > 1 {
		call, handleFailure = m.callBatch, m.breakUp
	}
	err := call(inst, t)
	if err == nil {
		return
	}
	crashed := handleFailure(t, err)
	m.recover(inst, t.jobs[0], err)
	if crashed {
		m.chargeCrash(time.Since(started))
	}
}
