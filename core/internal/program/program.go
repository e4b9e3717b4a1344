// Package program is a loaded module over time: it links and initializes it, calls it, and after a failure either
// sets it up again or refuses to serve its state.
package program

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// Program is core.Module.
type Program struct {
	assets *assets
	// current holds a reference of its own until it is replaced, or until the program is closed.
	current atomic.Pointer[instance]
	// life ends when the program or its runtime is closed.
	life context.Context
	end  context.CancelFunc

	// mu is held to set closed or to replace current, so that an instance is retired exactly once. It guards the rest.
	mu     sync.Mutex
	closed atomic.Bool
	// setup is under way, or has an instance that nobody has taken yet, or is nil.
	setup      *setup
	setupLimit time.Duration
}

// Load reads, links and initializes a program.
func Load(ctx context.Context, set *device.Set, sources Sources) (*Program, error) {
	reading, cancel := set.Scheduler.UntilClosed(ctx)
	defer cancel()
	a, err := loadAssets(reading, set, sources)
	if err != nil {
		return nil, err
	}
	return start(ctx, a, set.LongestStartTimeout())
}

// start takes over a reference to a. Later runs of the initializers get at least leastLimit.
func start(ctx context.Context, a *assets, leastLimit time.Duration) (*Program, error) {
	began := time.Now()
	inst, err := newInstance(ctx, a)
	if err != nil {
		a.release()
		return nil, err
	}
	p := &Program{assets: a, setupLimit: max(leastLimit, setupSlack*time.Since(began))}
	p.life, p.end = a.Set.Scheduler.UntilClosed(context.Background())
	p.current.Store(inst)
	return p, nil
}

func (p *Program) errClosed() error {
	return cmp.Or(p.assets.Set.Scheduler.Err(), status.Errorf(status.FailedPrecondition, "the module is closed"))
}

// Clone returns a program with fresh globals.
func (p *Program) Clone(ctx context.Context) (*Program, error) {
	if p.closed.Load() || !retain(&p.assets.refs) {
		return nil, p.errClosed()
	}
	// A clone starts quickly because it shares copied weights, but after a crash it may have to copy them itself.
	p.mu.Lock()
	limit := p.setupLimit
	p.mu.Unlock()
	return start(ctx, p.assets, limit)
}

// Code returns the module that is called.
func (p *Program) Code() *vm.Module { return p.assets.code[len(p.assets.code)-1] }

// Takers returns the provider of each export that is taken over.
func (p *Program) Takers() map[string]string { return p.assets.Takers.ByExport() }

// Stateful reports whether calls can change the globals, or buffers in them.
func (p *Program) Stateful() bool { return p.current.Load().stateful }

// Home returns the first device that the program uses.
func (p *Program) Home() *device.Device { return p.current.Load().env.Home() }

// Ready reports whether a call would need no recovery.
func (p *Program) Ready() bool {
	if p.closed.Load() || !retain(&p.assets.refs) {
		return false
	}
	defer p.assets.release()
	return p.current.Load().healthy() && p.assets.check() == nil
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
func (p *Program) Reset(ctx context.Context) error { return p.renew(ctx, nil) }

// Close lets go of the program. Calls under way keep what they need.
func (p *Program) Close() {
	p.mu.Lock()
	closing := p.closed.CompareAndSwap(false, true)
	pending := p.setup
	p.mu.Unlock()
	if !closing {
		return
	}
	p.end()
	if pending != nil {
		_ = p.install(pending) // This only drops its instance. One that is still being made is dropped when it is done.
	}
	p.current.Load().retire()
	p.assets.release()
}

// acquire returns a reference to an instance whose devices are alive, or whose state has been lost with them.
func (p *Program) acquire(ctx context.Context) (*instance, error) {
	for renewed := false; ; {
		inst := p.current.Load()
		if p.closed.Load() {
			return nil, p.errClosed()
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
		if renewed || !inst.recoverable() {
			return inst, nil
		}
		inst.release()
		if err := p.renew(ctx, inst); err != nil {
			return nil, err
		}
		renewed = true
	}
}
