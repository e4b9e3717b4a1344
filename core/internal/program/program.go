// Package program is a loaded module over time: it links and initializes it, calls it, and after a failure either
// sets it up again or refuses to serve its state.
package program

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// Program is core.Module.
type Program struct {
	assets *assets
	// current holds a reference of its own until it is replaced, or until the program is closed.
	current atomic.Pointer[instance]
	// rebuilding is a lock that a caller can give up waiting for.
	rebuilding chan struct{}

	// mu is held to set closed or to replace current, so that an instance is retired exactly once.
	mu     sync.Mutex
	closed atomic.Bool
}

// Load reads, links and initializes a program.
func Load(ctx context.Context, set *device.Set, sources Sources) (*Program, error) {
	// Opening a pipe, or a file on a dead server, can block for ever.
	var a *assets
	loaded := make(chan error)
	go func() {
		var err error
		a, err = loadAssets(set, sources)
		select {
		case loaded <- err:
		case <-ctx.Done():
			if err == nil {
				a.release()
			}
		}
	}()
	select {
	case err := <-loaded:
		if err != nil {
			return nil, err
		}
		return start(ctx, a)
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while reading the module's files", status.FromContext(ctx))
	}
}

// start takes over a reference to a.
func start(ctx context.Context, a *assets) (*Program, error) {
	inst, err := newInstance(ctx, a)
	if err != nil {
		a.release()
		return nil, err
	}
	p := &Program{assets: a, rebuilding: make(chan struct{}, 1)}
	p.current.Store(inst)
	return p, nil
}

func errClosed() error { return status.Errorf(status.FailedPrecondition, "the module is closed") }

// Clone returns a program with fresh globals.
func (p *Program) Clone(ctx context.Context) (*Program, error) {
	if p.closed.Load() || !retain(&p.assets.refs) {
		return nil, errClosed()
	}
	return start(ctx, p.assets)
}

// Code returns the module that is called.
func (p *Program) Code() *vm.Module { return p.assets.code[len(p.assets.code)-1] }

// Stateful reports whether calls can change the globals, or buffers in them.
func (p *Program) Stateful() bool { return p.current.Load().stateful }

// Home returns the first device that the program uses.
func (p *Program) Home() *device.Device { return p.current.Load().env.Home() }

// Ready reports whether a call would need no recovery.
func (p *Program) Ready() bool {
	inst := p.current.Load()
	return !p.closed.Load() && inst.healthy()
}

// Prepare recovers now.
func (p *Program) Prepare(ctx context.Context) error {
	inst, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer inst.release()
	return inst.checkState()
}

// Reset replaces the globals.
func (p *Program) Reset(ctx context.Context) error { return p.rebuild(ctx, nil) }

// Close lets go of the program. Calls under way keep what they need.
func (p *Program) Close() {
	p.mu.Lock()
	closing := p.closed.CompareAndSwap(false, true)
	p.mu.Unlock()
	if closing {
		p.current.Load().retire()
		p.assets.release()
	}
}

// acquire returns a reference to an instance whose devices are alive, or whose state has been lost with them.
func (p *Program) acquire(ctx context.Context) (*instance, error) {
	for rebuilt := false; ; {
		inst := p.current.Load()
		if p.closed.Load() {
			return nil, errClosed()
		}
		if !retain(&inst.refs) {
			continue
		}
		err := inst.awaitCalm(ctx)
		if err == nil {
			err = p.assets.check()
		}
		if err != nil {
			inst.release()
			return nil, err
		}
		if canRebuild := inst.lost() != nil && !inst.state.changed.Load(); !canRebuild || rebuilt {
			return inst, nil
		}
		inst.release()
		if err := p.rebuild(ctx, inst); err != nil {
			return nil, err
		}
		rebuilt = true
	}
}

// rebuild replaces the current instance if that is still stale, or in any case if stale is nil.
func (p *Program) rebuild(ctx context.Context, stale *instance) error {
	select {
	case p.rebuilding <- struct{}{}:
		defer func() { <-p.rebuilding }()
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting for the module to be set up again", status.FromContext(ctx))
	}
	if p.closed.Load() || !retain(&p.assets.refs) {
		return errClosed()
	}
	defer p.assets.release()
	if stale != nil && p.current.Load() != stale {
		return nil
	}
	fresh, err := newInstance(ctx, p.assets)
	if err != nil {
		return err
	}
	unused, err := p.replace(fresh)
	unused.retire()
	return err
}

// replace makes fresh the current instance, unless the program is closed. It returns the one that is left over.
func (p *Program) replace(fresh *instance) (*instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return fresh, errClosed()
	}
	return p.current.Swap(fresh), nil
}
