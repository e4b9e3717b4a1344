package program

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/command"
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
	state    *state
	// initWorkLeft is set if an initializer has returned with work that waits for a later call.
	initWorkLeft bool
}

func newInstance(ctx context.Context, a *assets) (*instance, error) {
	if err := a.check(); err != nil {
		return nil, err
	}
	endTurn, err := a.Copies.AwaitTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	inst := &instance{assets: a, env: natives.NewEnv(&a.Assets)}
	inst.state = newState(a.domain.NewStateLock(inst.visitFences))
	inst.refs.Store(1)
	a.refs.Add(1)
	err = inst.initialize(ctx)
	inst.env.EndInitialization(err == nil && !inst.initWorkLeft)
	if err != nil {
		inst.state.invalidate(err)
		inst.retire()
		return nil, err
	}
	inst.stateful = slices.ContainsFunc(a.code, (*vm.Module).WritesGlobals) || inst.holdsVariables() ||
		a.Set.Sandboxed && slices.ContainsFunc(a.code, importsHook)
	return inst, nil
}

// importsHook reports whether a module can call another's __init or __deinit, whose stores WritesGlobals leaves out.
func importsHook(code *vm.Module) bool {
	return slices.ContainsFunc(code.Imports(), func(i vm.Import) bool {
		return strings.HasSuffix(i.Name, ".__init") || strings.HasSuffix(i.Name, ".__deinit")
	})
}

// holdsVariables reports whether a global has something that a call can change without storing a global. Calls must
// not overlap then, since a race on a list or a recording could corrupt the host's memory.
func (inst *instance) holdsVariables() (found bool) {
	inst.visitGlobals(func(ref vm.Ref) {
		found = found || inst.isVariable(ref)
	})
	return found
}

func (inst *instance) isVariable(ref vm.Ref) bool {
	switch ref := ref.(type) {
	case *natives.View:
		return !ref.Buffer.Block.Constant()
	case *natives.Buffer:
		return !ref.Block.Constant()
	case *command.Recording:
		return !ref.Finished()
	case *vm.List:
		return inst.assets.Set.Sandboxed // WritesGlobals believes the types that the code declares for its loads.
	}
	return false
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
			return explainDevices(ctx, err, code, inst.assets.Set)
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
	call, err := begin(inst.assets, Request{Context: ctx, Function: fn})
	if err != nil {
		return err
	}
	inst.refs.Add(1)
	call.attach(inst, linked)
	host := call.host
	err = call.End(call.runHook())
	if !host.Idle() {
		inst.initWorkLeft = true
	}
	return err
}

func (inst *instance) visitGlobals(see func(vm.Ref)) {
	for _, linked := range inst.linked {
		linked.VisitGlobals(see)
	}
}

// visitFences shows each fence once, however many places in lists hold it.
func (inst *instance) visitFences(see func(sched.Points)) {
	seen := map[*sched.Point]bool{}
	inst.visitGlobals(func(ref vm.Ref) {
		fence, ok := ref.(*natives.Fence)
		if !ok {
			return
		}
		if points := fence.Points(); len(points) > 0 && !seen[&points[0]] {
			seen[&points[0]] = true
			see(points)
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

// healthy reports whether the devices are alive and the state is whole.
func (inst *instance) healthy() bool { return inst.lost() == nil && inst.state.err() == nil }

// recoverable reports whether a device has gone, and running the initializers again would make up for all of it.
func (inst *instance) recoverable() bool { return inst.lost() != nil && !inst.state.changed.Load() }

// markChanged records that a call has changed the globals. It returns the loss of a device that came before the first such
// mark: the instance looked recoverable then, so another call may have replaced it, and the change would vanish.
func (inst *instance) markChanged() error {
	wasChanged := inst.state.changed.Swap(true)
	if wasChanged {
		return nil
	}
	return inst.lost()
}

func (inst *instance) checkState() error { return inst.state.check(inst.lost()) }

func (inst *instance) awaitCalm(ctx context.Context) error {
	for s := range inst.env.Sessions {
		if err := s.AwaitCalm(ctx); err != nil {
			return err
		}
	}
	return nil
}

// retire drops the program's own reference.
func (inst *instance) retire() {
	inst.state.lock.Retire()
	inst.release()
}

func (inst *instance) release() {
	if inst.refs.Add(-1) != 0 {
		return
	}
	inst.refs.Store(math.MinInt32 / 2) // The hooks below take and drop references, which must not come back to zero.
	for _, linked := range slices.Backward(inst.linked) {
		if inst.healthy() {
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
