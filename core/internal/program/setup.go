package program

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// setupSlack is how many times as long as at first the initializers may take before they are thought to be stuck.
const setupSlack = 10

var (
	errSetupStuck = errors.New("the module's initializers took too long")
	// errSetupAgain makes those who wait for a setup start another.
	errSetupAgain = errors.New("the setup must be repeated")
)

// setup is one run of the initializers after the first. No caller's context governs it, so it gets done even if each
// caller gives up early.
type setup struct {
	done chan struct{}
	// The program's lock guards these. fresh is nil once it has been taken.
	fresh   *instance
	err     error
	waiters int
}

// withinSetup is the key of a context value that marks what a setup's host functions do.
type withinSetup struct{ setup *setup }

// renew replaces the current instance if that is still stale, or in any case if stale is nil.
func (p *Program) renew(ctx context.Context, stale *instance) error {
	for {
		s, err := p.joinSetup(ctx, stale)
		if s == nil {
			return err
		}
		if err := p.awaitSetup(ctx, s); !errors.Is(err, errSetupAgain) {
			return err
		}
	}
}

// awaitSetup takes the caller off the setup's waiters again.
func (p *Program) awaitSetup(ctx context.Context, s *setup) error {
	defer func() {
		p.mu.Lock()
		s.waiters--
		p.mu.Unlock()
		p.discardSetupIf(p.unwantedLocked)
	}()
	select {
	case <-s.done:
		return p.install(s)
	case <-p.life.Done():
		return p.errClosed()
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting for the module's initializers, which go on running", status.FromContext(ctx))
	}
}

// joinSetup returns the setup that the caller must await, or nil if there is nothing to do.
func (p *Program) joinSetup(ctx context.Context, stale *instance) (*setup, error) {
	if err := status.FromContext(ctx); err != nil {
		return nil, err
	}
	p.discardSetupIf(func(s *setup) bool { return s.fresh.lost() != nil })
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return nil, p.errClosed()
	}
	if stale != nil && p.current.Load() != stale {
		return nil, nil
	}
	if s := p.setup; s != nil && s.fresh == nil && ctx.Value(withinSetup{s}) != nil {
		return nil, &fault.Deadlock{Chain: []string{"the module is used from within its own initializers, which it must wait for"}}
	}
	if p.setup == nil {
		p.setup = &setup{done: make(chan struct{})}
		p.assets.refs.Add(1) // The program has one of its own until it is closed.
		go p.runSetup(context.WithoutCancel(ctx), p.setup, p.setupLimit)
	}
	p.setup.waiters++
	return p.setup, nil
}

// runSetup takes over a reference to the assets. Host functions see the values of ctx.
func (p *Program) runSetup(ctx context.Context, s *setup, limit time.Duration) {
	defer p.assets.release()
	// The context does not end with the setup, since it also governs work that an initializer leaves for a later call.
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, withinSetup{s}, true))
	defer context.AfterFunc(p.life, func() { cancel(p.errClosed()) })()
	timer := time.AfterFunc(limit, func() { cancel(errSetupStuck) })
	defer timer.Stop()

	var fresh *instance
	err := status.Errorf(status.Aborted, "a host function has ended the goroutine that ran the module's initializers")
	defer func() { p.finishSetup(s, fresh, err) }()
	fresh, err = newInstance(ctx, p.assets)
	inTime := timer.Stop()
	if inTime || err == nil && !fresh.initWorkLeft {
		return
	}
	p.assets.Set.Logger.Warn("the module's initializers seem to be stuck, and will be run again", "after", limit, "error", err)
	if err == nil {
		fresh.retire()
		fresh = nil
	}
	err = errSetupAgain
}

// finishSetup makes a fresh instance the current one only if no state goes with that. Otherwise it is left for a Reset
// to take, so that one which has failed has no effect later.
func (p *Program) finishSetup(s *setup, fresh *instance, err error) {
	p.mu.Lock()
	s.fresh = fresh
	s.err = err
	if errors.Is(err, errSetupAgain) {
		p.setupLimit *= 2 // They may only be slow.
	}
	if err != nil {
		p.setup = nil
	}
	p.mu.Unlock()
	if p.closed.Load() || p.current.Load().recoverable() {
		_ = p.install(s) // Its error is for those who wait.
	}
	p.discardSetupIf(p.unwantedLocked)
	close(s.done)
}

// install makes the instance of a finished setup the current one, unless it has been taken or the program is closed.
// It returns how the setup went.
func (p *Program) install(s *setup) error {
	p.mu.Lock()
	unused, err := p.takeLocked(s), s.err
	if p.closed.Load() {
		err = p.errClosed()
	} else if unused != nil {
		unused = p.current.Swap(unused)
	}
	p.mu.Unlock()
	if unused != nil {
		unused.retire()
	}
	return err
}

// unwantedLocked reports whether nobody waits for a setup, and the module works without it. One whose state is lost keeps
// the fresh instance for the next Reset, however short the deadline of that is.
func (p *Program) unwantedLocked(s *setup) bool { return s.waiters == 0 && p.current.Load().healthy() }

// discardSetupIf drops the instance of a finished setup that nobody has taken. The condition runs with the program locked.
func (p *Program) discardSetupIf(condition func(*setup) bool) {
	var unused *instance
	p.mu.Lock()
	if s := p.setup; s != nil && s.fresh != nil && condition(s) {
		unused = p.takeLocked(s)
		s.err = errSetupAgain
	}
	p.mu.Unlock()
	if unused != nil {
		unused.retire()
	}
}

func (p *Program) takeLocked(s *setup) *instance {
	fresh := s.fresh
	if fresh != nil {
		s.fresh = nil
		p.setup = nil
	}
	return fresh
}
