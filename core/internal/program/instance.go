package program

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
)

const deinitTime = time.Second

// instance is one set of globals.
type instance struct {
	assets *assets
	env    *natives.Env
	linked []*vm.Instance
	refs   atomic.Int32

	stateful bool
	turn     sched.Turn
	// changed is set once the state may differ from what the initializers would make again.
	changed atomic.Bool
	torn    atomic.Pointer[error]
	tear    func(error)
}

func newInstance(ctx context.Context, a *assets) (*instance, error) {
	if err := a.check(); err != nil {
		return nil, err
	}
	inst := &instance{assets: a, env: natives.NewEnv(&a.Assets)}
	a.refs.Add(1)
	inst.refs.Store(1)
	inst.turn.VisitFences = inst.visitFences
	inst.tear = func(cause error) { inst.torn.CompareAndSwap(nil, &cause) }
	err := inst.initialize(ctx)
	if inst.env.Seal(); err != nil {
		inst.tear(err)
		inst.retire()
		return nil, err
	}
	inst.stateful = slices.ContainsFunc(a.code, (*vm.Module).WritesGlobals)
	inst.visitGlobals(func(ref vm.Ref) {
		if view, ok := ref.(*natives.View); ok {
			ref = view.Buffer
		}
		if buffer, ok := ref.(*natives.Buffer); ok && !buffer.Block.Constant() {
			inst.stateful = true // Kernels can change it in place.
		}
	})
	return inst, nil
}

func (inst *instance) initialize(ctx context.Context) error {
	for _, code := range inst.assets.code {
		libraries, err := inst.env.Libraries(ctx, code)
		if err != nil {
			return err
		}
		for _, native := range inst.assets.natives {
			libraries = append(libraries, native)
		}
		for _, earlier := range inst.linked {
			libraries = append(libraries, earlier)
		}
		linked, err := vm.Link(code, libraries...)
		if err != nil {
			return fmt.Errorf("%s: %w", inst.assets.Files[code].Name, err)
		}
		inst.linked = append(inst.linked, linked)
		if err := inst.runHook(ctx, linked, "__init"); err != nil {
			return explainDevices(ctx, err, inst.assets.Set)
		}
	}
	return nil
}

// runHook runs __init or __deinit, if there is one, and all the work that it queues.
func (inst *instance) runHook(ctx context.Context, linked *vm.Instance, name string) error {
	fn := linked.Module().Export(name)
	if fn == nil {
		return nil
	}
	c, err := begin(inst.assets, Request{Context: ctx, Function: fn}, false)
	if err != nil {
		return err
	}
	c.inst, c.target, c.host.Env, c.host.OnFailure = inst, linked, inst.env, inst.tear
	inst.refs.Add(1)
	if err = c.host.Take(&inst.turn); err == nil {
		err = c.execute()
	}
	if err == nil {
		err = c.host.Drain()
	}
	if cause := inst.torn.Load(); err == nil && cause != nil {
		err = *cause
	}
	return c.End(err)
}

func (inst *instance) visitGlobals(see func(vm.Ref)) {
	for _, linked := range inst.linked {
		linked.VisitGlobals(see)
	}
}

func (inst *instance) visitFences(see func(sched.Points)) {
	inst.visitGlobals(func(ref vm.Ref) {
		if fence, ok := ref.(*natives.Fence); ok {
			see(fence.Points)
		}
	})
}

// lost returns why a device that the globals refer to is gone, or nil.
func (inst *instance) lost() error {
	for s := range inst.env.Sessions {
		if err := s.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (inst *instance) awaitCalm(ctx context.Context) error {
	for s := range inst.env.Sessions {
		if err := s.AwaitCalm(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkState refuses state that is not whole.
func (inst *instance) checkState() error {
	cause := inst.lost()
	if torn := inst.torn.Load(); torn != nil {
		cause = *torn
	} else if !inst.changed.Load() {
		return cause
	}
	if cause == nil {
		return nil
	}
	if loss, ok := errors.AsType[*fault.Loss](cause); ok {
		cause = &fault.Loss{Crash: loss.Crash} // The blame was an earlier call's.
	}
	return fmt.Errorf("%w, so it takes no calls until it is reset; the first cause was: %w", fault.ErrStateLost, cause)
}

// retire drops the program's own reference.
func (inst *instance) retire() {
	inst.assets.Set.Scheduler.Retire(&inst.turn)
	inst.release()
}

func (inst *instance) release() {
	if inst.refs.Add(-1) != 0 {
		return
	}
	inst.refs.Store(-1 << 30) // The hooks below take and drop references, which must not come back to zero.
	for _, linked := range slices.Backward(inst.linked) {
		if inst.lost() == nil && inst.torn.Load() == nil {
			ctx, cancel := context.WithTimeout(context.Background(), deinitTime)
			if err := inst.runHook(ctx, linked, "__deinit"); err != nil {
				inst.assets.Set.Logger.Debug("a module's __deinit failed", "error", err)
			}
			cancel()
		}
		linked.Close()
	}
	inst.assets.release()
}
