package program

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

// Request asks for a call.
type Request struct {
	Context  context.Context
	Function *vm.Function
	// Signature is nil for a hook.
	Signature    *signature.Signature
	Wait, Signal sched.Points
	// Finish makes Run wait for the work of an asynchronous function.
	Finish bool
}

func (r *Request) async() bool { return r.Signature != nil && r.Signature.Async }

// Invocation is a call of a function: Begin, Push each argument, Run, read Results, and always End.
type Invocation struct {
	invocationState
	Results []vm.Value

	// These keep their memory when the invocation is reused.
	args   []vm.Value
	thread vm.Thread
	// host is reused only if no work or fence that points to it outlives the call.
	host *natives.Host
}

// invocationState is the part of an [Invocation] that End clears.
type invocationState struct {
	Request
	assets  *assets
	inst    *instance
	target  *vm.Instance
	life    closingContext
	started time.Time // Set if the call is being profiled.
}

var invocations = sync.Pool{New: func() any { return new(Invocation) }}

// closingContext also stops the interpreter when the runtime closes.
type closingContext struct {
	context.Context
	scheduler *sched.Scheduler
}

func (c *closingContext) Err() error { return cmp.Or(c.Context.Err(), c.scheduler.Err()) }

func begin(a *assets, request Request) (*Invocation, error) {
	call := invocations.Get().(*Invocation)
	if call.host == nil {
		call.host = new(natives.Host)
	}
	err := a.domain.Begin(&call.host.Call, sched.Request{
		Context:  request.Context,
		Name:     request.Function.Name(),
		Signal:   request.Signal,
		Fenced:   request.async(),
		Detached: request.async() && !request.Finish,
	})
	if err != nil {
		return nil, fault.Assign(err, nil, nil)
	}
	call.Request = request
	call.assets = a
	call.life = closingContext{request.Context, a.Set.Scheduler}
	call.thread.Context = &call.life
	call.thread.Host = call.host
	call.thread.Trace = a.executionTrace
	call.thread.StoredGlobal = false
	if a.Set.Profile.On() {
		call.started = clock.Now()
	}
	return call, nil
}

// Begin starts a call. If the call fails, now or later, so does the request's signal fence.
func (p *Program) Begin(request Request) (*Invocation, error) {
	call, err := begin(p.assets, request)
	if err != nil {
		return nil, err
	}
	if err := call.enter(p); err != nil {
		return nil, call.End(cmp.Or(p.assets.Set.Scheduler.Err(), err))
	}
	return call, nil
}

// enter gives the call the program's current instance, which it sets up again if need be.
func (call *Invocation) enter(p *Program) error {
	if err := status.FromContext(call.Context); err != nil {
		return err
	}
	inst, err := p.acquire(call.Context)
	if err != nil {
		return err
	}
	call.attach(inst, inst.linked[len(inst.linked)-1])
	if inst.stateful {
		return inst.checkState()
	}
	return nil
}

// attach takes over a reference to inst.
func (call *Invocation) attach(inst *instance, target *vm.Instance) {
	call.inst = inst
	call.target = target
	call.host.Env = inst.env
	call.host.Quota = inst.env.Quota
}

// Host returns the call as native modules see it.
func (call *Invocation) Host() *natives.Host { return call.host }

// Push adds an argument, and takes over its reference.
func (call *Invocation) Push(v vm.Value) { call.args = append(call.args, v) }

// ShapeOf returns the shape of an argument that has been pushed, or nil if it is no tensor.
func (call *Invocation) ShapeOf(argument int) []int {
	if view, ok := call.args[argument].Ref.(*natives.View); ok {
		return view.Shape
	}
	return nil
}

// Await makes the call's work wait for its arguments.
func (call *Invocation) Await(ready sched.Points) { call.Wait = call.Wait.Join(ready) }

// Ready returns the points at which the results will be ready.
func (call *Invocation) Ready() sched.Points {
	if call.Finish {
		return nil
	}
	return call.host.Done()
}

// Run runs the function.
func (call *Invocation) Run() error {
	host := call.host
	if err := call.passFences(); err != nil {
		return err
	}
	if call.inst.stateful {
		if err := call.lockState(); err != nil {
			return err
		}
		if err := call.inst.checkState(); err != nil {
			return err
		}
	}
	call.Results = append(call.Results, make([]vm.Value, len(call.Signature.Outputs))...)
	if err := call.execute(); err != nil {
		return err
	}
	if err := host.Return(); err != nil || host.Detached() {
		return err
	}
	if err := host.Wait(host.Done(), sched.Forever, nil); err != nil || !call.inst.stateful {
		return err
	}
	// A function need not wait for work that only updates its globals, but the caller's context ends with the call.
	if err := host.Drain(); err != nil || !host.Worked() {
		return err
	}
	return call.inst.state.err()
}

// runHook is Run for __init and __deinit.
func (call *Invocation) runHook() error {
	if err := call.lockState(); err != nil {
		return err
	}
	if err := call.execute(); err != nil {
		return err
	}
	if err := call.host.Drain(); err != nil {
		return err
	}
	return call.inst.state.err()
}

// passFences gives an asynchronous function its two fences, and waits on behalf of any other.
func (call *Invocation) passFences() error {
	if !call.async() {
		return call.host.Wait(call.Wait, sched.Forever, nil)
	}
	var wait vm.Value
	if len(call.Wait) > 0 {
		wait = call.host.Fence(call.Wait)
		// A call that can only fail had better not touch the state.
		if _, err := call.Wait.Query(); err != nil {
			return err
		}
	}
	call.args = append(call.args, wait, call.host.Fence(call.host.Done()))
	return nil
}

// lockState waits for the globals, and makes the failure of any work of the call invalidate them.
func (call *Invocation) lockState() error {
	if err := call.host.Acquire(call.inst.state.lock); err != nil {
		return err
	}
	call.host.OnFailure = call.inst.state.invalidate
	return nil
}

func (call *Invocation) execute() error {
	if err := call.target.Call(&call.thread, call.Function, call.args, call.Results); err != nil {
		return err
	}
	if misses := call.host.Misses; len(misses) > 0 {
		return status.Errorf(status.FailedPrecondition, "%s missed an expectation:\n%s", call.host.Name(), strings.Join(misses, "\n"))
	}
	return nil
}

// End closes the call, and returns cause as the caller should see it.
func (call *Invocation) End(cause error) error {
	inst, host := call.inst, call.host
	// The state is marked before its lock passes on, so that the next call sees the marks.
	touchedState := inst != nil && inst.stateful && (call.thread.StoredGlobal || host.Worked())
	if touchedState {
		cause = cmp.Or(cause, inst.markChanged())
	}
	if cause != nil {
		cause = call.assignRole(cause)
	}
	err := cause
	if touchedState && cause != nil && len(host.Misses) == 0 {
		inst.state.invalidate(cause)
		err = fmt.Errorf("%w\n  %w; reset the module to use it again", cause, fault.ErrStateLost)
	}
	othersMayHaveFences := host.FenceEscaped || host.LentState()
	if cause == nil && len(call.Wait) > 0 && call.async() && !othersMayHaveFences {
		host.ForgetJoins(call.visitStored)
	}
	err = cmp.Or(err, host.End(cause))
	if !call.started.IsZero() {
		call.assets.Set.Profile.Add(command.Span{Kind: "call", Name: host.Name(), Start: call.started, Duration: clock.Since(call.started)})
	}
	call.recycle()
	if inst != nil {
		inst.release()
	}
	return err
}

// visitStored shows every ref that the call may have put into a global.
func (call *Invocation) visitStored(see func(vm.Ref)) {
	if call.thread.StoredGlobal {
		call.inst.visitGlobals(see)
	}
}

func (call *Invocation) recycle() {
	call.args = releaseAll(call.args)
	call.Results = releaseAll(call.Results)
	// Results that are not waited for keep the call's own fence, and a global may keep any other.
	host := call.host
	if fencesOutlive := !call.Finish || call.thread.StoredGlobal || host.FenceEscaped; fencesOutlive || !host.Idle() {
		host.Abandon()
		call.host = nil
	} else {
		host.Forget()
		host.HostState = natives.HostState{}
	}
	call.thread.Host = nil
	call.invocationState = invocationState{}
	invocations.Put(call)
}

func releaseAll(values []vm.Value) []vm.Value {
	for _, v := range values {
		if v.Ref != nil {
			v.Ref.Release()
		}
	}
	clear(values)
	return values[:0]
}
