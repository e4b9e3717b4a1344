package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

// Request asks for a call.
type Request struct {
	Context      context.Context
	Function     *vm.Function
	Signature    *signature.Signature
	Wait, Signal sched.Points
	// Finish makes Run wait for the work of an asynchronous function.
	Finish bool
}

// Call is a call under way: Begin, Push each argument, Run, read Results, and always End.
type Call struct {
	Request
	assets *assets
	inst   *instance
	target *vm.Instance
	// host is reused with the rest only if no work or fence that points to it outlives the call.
	host    *natives.Call
	thread  vm.Thread
	life    closingContext
	started time.Time
	done    sched.Points // What an asynchronous function signals.

	args    []vm.Value
	Results []vm.Value
}

var calls = sync.Pool{New: func() any { return new(Call) }}

// closingContext also stops the interpreter when the runtime closes.
type closingContext struct {
	context.Context
	scheduler *sched.Scheduler
}

func (c *closingContext) Err() error { return cmp.Or(c.Context.Err(), c.scheduler.Err()) }

func begin(a *assets, request Request, fenced bool) (*Call, error) {
	c := calls.Get().(*Call)
	if c.host == nil {
		c.host = new(natives.Call)
	}
	host := c.host
	host.Name, host.Context = request.Function.Name(), request.Context
	var err error
	if c.done, err = a.Set.Scheduler.Begin(&host.Call, request.Signal, fenced); err != nil {
		return nil, dependent(err, nil)
	}
	c.Request, c.assets, c.life = request, a, closingContext{request.Context, a.Set.Scheduler}
	c.thread.Context, c.thread.Host, c.thread.Trace, c.thread.StoredGlobal = &c.life, host, a.executionTrace, false
	if c.started = (time.Time{}); a.Set.Profile.On() {
		c.started = time.Now()
	}
	return c, nil
}

// Begin starts a call. The signal fence is its debt from here on, so every failure reaches that fence.
func (p *Program) Begin(request Request) (*Call, error) {
	c, err := begin(p.assets, request, request.Signature.Async)
	if err != nil {
		return nil, err
	}
	if err = status.FromContext(c.Context); err == nil {
		c.inst, err = p.acquire(c.Context)
	}
	if err == nil && c.inst.stateful {
		err = c.inst.checkState()
	}
	if err != nil {
		return nil, c.End(cmp.Or(p.assets.Set.Scheduler.Err(), err))
	}
	c.target, c.host.Env = c.inst.linked[len(c.inst.linked)-1], c.inst.env
	return c, nil
}

// Host returns the call as native modules see it.
func (c *Call) Host() *natives.Call { return c.host }

// Push adds an argument, and takes over its reference.
func (c *Call) Push(v vm.Value) { c.args = append(c.args, v) }

// Await makes the call's work wait for an argument.
func (c *Call) Await(ready sched.Points) { c.Wait = c.Wait.Join(ready) }

// Ready returns the points at which the results will be ready.
func (c *Call) Ready() sched.Points {
	if c.Finish {
		return nil
	}
	return c.done
}

// Run runs the function.
func (c *Call) Run() error {
	err := c.prepare()
	if err == nil {
		err = c.execute()
	}
	if err == nil {
		err = c.host.Return()
	}
	if err != nil || c.Signature.Async && !c.Finish {
		return err
	}
	if err := c.host.Wait(c.done, sched.Forever, sched.Origin{}); err != nil || !c.inst.stateful {
		return err
	}
	// A function need not wait for work that only updates its globals, but the caller's context ends with the call.
	if err := c.host.Drain(); err != nil {
		return err
	}
	if cause := c.inst.torn.Load(); cause != nil && c.host.Worked {
		return *cause
	}
	return nil
}

func (c *Call) prepare() error {
	var err error
	if !c.Signature.Async {
		err = c.host.Wait(c.Wait, sched.Forever, sched.Origin{})
	} else {
		var wait vm.Value
		if len(c.Wait) > 0 {
			// A call that can only fail had better not touch the state.
			_, err = c.assets.Set.Scheduler.Query(c.Wait)
			wait = c.host.Fence(c.Wait)
		}
		c.args = append(c.args, wait, c.host.Fence(c.done))
	}
	if err != nil || !c.inst.stateful {
		return err
	}
	if err := c.host.Take(&c.inst.turn); err != nil {
		return err
	}
	c.host.OnFailure = c.inst.tear
	return c.inst.checkState()
}

func (c *Call) execute() error {
	if c.Signature != nil {
		c.Results = append(c.Results[:0], make([]vm.Value, len(c.Signature.Outputs))...)
	}
	if err := c.target.Call(&c.thread, c.Function, c.args, c.Results); err != nil {
		return err
	}
	if misses := c.host.Misses; len(misses) > 0 {
		return status.Errorf(status.FailedPrecondition, "%s missed an expectation:\n%s", c.host.Name, strings.Join(misses, "\n"))
	}
	return nil
}

// End closes the call, and returns err as the caller should see it.
func (c *Call) End(err error) error {
	if err != nil {
		err = c.attribute(err)
	}
	cause, inst := err, c.inst
	if inst != nil && inst.stateful && (c.thread.StoredGlobal || c.host.Worked) {
		// Both are set before the turn passes, so that the next call sees them.
		if inst.changed.Store(true); err != nil && len(c.host.Misses) == 0 {
			inst.tear(cause)
			err = fmt.Errorf("%w\n  %w; reset the module to use it again", cause, fault.ErrStateLost)
		}
	}
	err = cmp.Or(err, c.host.End(cause))
	if !c.started.IsZero() {
		c.assets.Set.Profile.Add(device.Span{Kind: "call", Name: c.host.Name, Start: c.started, Duration: time.Since(c.started)})
	}
	c.args, c.Results = releaseAll(c.args), releaseAll(c.Results)
	// Results that are not waited for keep the signal fence, and an initializer keeps fences in globals.
	if c.host.Idle() && c.Finish && !c.thread.StoredGlobal && !c.host.FenceEscaped {
		c.host.Reuse()
	} else {
		c.host = nil
	}
	c.Request, c.assets, c.inst, c.target, c.life, c.thread.Host = Request{}, nil, nil, nil, closingContext{}, nil
	calls.Put(c)
	if inst != nil {
		inst.release()
	}
	return err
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

// attribute says what this call had to do with the crash that err may be about.
func (c *Call) attribute(err error) error {
	loss, ok := errors.AsType[*fault.Loss](err)
	if !ok || errors.Is(err, fault.ErrStateLost) {
		return err
	}
	if loss.Role == fault.Unrelated && c.inst != nil {
		for s := range c.inst.env.Sessions {
			if own, ok := errors.AsType[*fault.Loss](s.Err()); ok && own.Crash == loss.Crash {
				return &fault.Loss{Crash: loss.Crash, Role: fault.Bystander, Call: &c.host.Call}
			}
		}
	}
	return dependent(err, &c.host.Call)
}

// dependent keeps a call from taking the blame of the one whose failure reached it.
func dependent(err error, call *sched.Call) error {
	if loss, ok := errors.AsType[*fault.Loss](err); ok && loss.Role == fault.Culprit && loss.Call != nil && loss.Call != any(call) {
		return &fault.Loss{Crash: loss.Crash, Role: fault.Dependent}
	}
	return err
}
