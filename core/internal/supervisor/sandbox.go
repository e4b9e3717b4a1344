package supervisor

import (
	"context"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Violation is what a confined process was killed for.
type Violation struct {
	// Deed is a clause such as "made the system call connect".
	Deed string
	// SystemCall is its name, if the deed was one.
	SystemCall string
	// stackPointer is that of the thread which made the call, or 0.
	stackPointer uint64
}

// sandbox is the host's side of a process that confines itself. Until it has, it runs no code that is not trusted.
type sandbox struct {
	// watching is closed once the warden has the process's listener, or cannot get it and has set err.
	watching chan struct{}
	err      error
	// bounds is nil until the device is open.
	bounds atomic.Pointer[wire.Bounds]
	// loads counts the executables that are being loaded.
	loads atomic.Int32
}

// Sandboxed reports whether the process was started to be confined.
func (p *Process) Sandboxed() bool { return p.sandbox != nil }

// Enforce holds a process to the bounds with which it says that it has confined itself.
func (p *Process) Enforce(ctx context.Context, bounds *wire.Bounds) error {
	if bounds == nil {
		return status.Errorf(status.FailedPrecondition, "%v did not confine itself", p.Key)
	}
	p.sandbox.bounds.Store(bounds)
	select {
	case <-p.sandbox.watching:
	case <-ctx.Done():
		return status.FromContext(ctx)
	}
	if p.sandbox.err != nil {
		return status.Errorf(status.Unavailable, "cannot watch the sandbox of %v: %w", p.Key, p.sandbox.err)
	}
	return nil
}

// hoardsDescriptors reports whether a confined process leaves more descriptors with the host than it could hold itself.
func (p *Process) hoardsDescriptors() bool {
	if p.sandbox == nil {
		return false
	}
	bounds := p.sandbox.bounds.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	return bounds != nil && p.unsent >= bounds.Descriptors
}
