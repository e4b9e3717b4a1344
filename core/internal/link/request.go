package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// confessionTime is how long running work has to report a lost device itself, once a request has reported it.
const confessionTime = 100 * time.Millisecond

// request is a control request that has had no answer.
type request struct {
	id     uint64
	method string
	// caller is the call that made it, or else the request itself.
	caller any
}

// confinedRequests is how many a confined plugin is sent at once. Each may take one of its threads and descriptors.
const confinedRequests = 16

func (l *Link) awaitTurn(ctx context.Context) error {
	if l.turns == nil {
		return nil
	}
	select {
	case l.turns <- struct{}{}:
		return nil
	case <-l.disconnected:
		return fault.Interrupted(l.loss, nil)
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting for device %s to answer other requests%s", status.FromContext(ctx), l.Device(), l.frozenNote())
	}
}

func (l *Link) endTurn() {
	if l.turns != nil {
		<-l.turns
	}
}

// Request makes a control request under a new id, which also names any object that it creates. If ctx ends first, the
// object is released when it comes, and the plugin is killed if it never does. A file, if any, is passed under that id.
func (l *Link) Request(ctx context.Context, method string, id uint64, file platform.File, message, result any) error {
	if err := l.awaitTurn(ctx); err != nil {
		return err
	}
	if file != nil {
		if err := l.Process.SendFile(id, file); err != nil {
			l.endTurn()
			return err
		}
	}
	r := &request{id: id, method: method}
	r.caller = r
	if call := sched.CallOf(ctx); call != nil {
		r.caller = call
	}
	l.mu.Lock()
	l.requests = append(l.requests, r)
	l.mu.Unlock()

	answered := make(chan error, 1)
	go func() {
		defer l.endTurn() // Not before: the plugin goes on with a request whose caller has given up.
		answered <- l.exchange(r, message, result)
	}()
	select {
	case err := <-answered:
		if !endsPlugin(err) {
			return err
		}
	case <-l.disconnected:
	case <-ctx.Done():
		go l.outliveCaller(r, answered)
	}
	select {
	case <-l.disconnected:
		return fault.Interrupted(l.loss, r.caller)
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting for device %s to answer %s%s", status.FromContext(ctx), l.Device(), method, l.frozenNote())
	}
}

func endsPlugin(err error) bool {
	return errors.As(err, new(*supervisor.Died)) || status.Of(err) == status.DeviceLost
}

// exchange sends a request and waits for its answer. One that the plugin does not survive stays for the crash report.
func (l *Link) exchange(r *request, message, result any) error {
	err := l.Process.Call(context.Background(), r.method, message, result)
	if status.Of(err) == status.DeviceLost {
		l.endOnReport(r, err)
	}
	if !endsPlugin(err) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.requests = slices.DeleteFunc(l.requests, func(other *request) bool { return other == r })
	}
	return err
}

// endOnReport kills a plugin that has answered a request with a lost device.
// On a GPU, the fault of a kernel is also the error of whatever is asked next, so running work may still take the blame.
func (l *Link) endOnReport(r *request, report error) {
	if len(transport{l}.Running(nil)) > 0 {
		select {
		case <-l.Process.Done():
		case <-time.After(confessionTime):
		}
	}
	l.Queue.Poll()
	l.mu.Lock()
	if l.fatal == nil {
		l.fatal = &fatalReport{err: report, request: r.method, caller: r.caller}
	}
	l.mu.Unlock()
	l.Process.Kill("its device is lost")
}

// outliveCaller sees to a request whose caller has given up.
func (l *Link) outliveCaller(r *request, answered <-chan error) {
	deadline := time.Now().Add(l.settings.RequestTimeout)
	for {
		select {
		case err := <-answered:
			if err == nil {
				l.releaseAbandoned(r)
			}
			return
		case <-l.disconnected:
			return
		case <-time.After(l.settings.KillTimeout):
			if l.Process.Frozen() || time.Now().After(deadline) {
				l.Process.Kill("it did not answer " + r.method)
			}
		}
	}
}

// releaseAbandoned frees what a request has made after its caller gave up.
func (l *Link) releaseAbandoned(r *request) {
	if r.method == wire.MethodAllocate {
		l.releaseSegment(&Segment{ID: r.id})
		return
	}
	l.Release(r.id)
}

// Allocate returns a segment of the device's private memory. The plugin first frees every such segment that has been
// released, whatever it has yet to read from the ring.
func (l *Link) Allocate(ctx context.Context, size int64) (*Segment, error) {
	return l.Import(ctx, nil, size)
}

// Import is Allocate for a segment that is made of shared memory, if file is not nil. The caller closes the file.
func (l *Link) Import(ctx context.Context, file platform.File, size int64) (*Segment, error) {
	s := &Segment{ID: NewID(), Size: size}
	l.mu.Lock()
	request := wire.AllocateRequest{ID: s.ID, Size: size, Released: slices.Clone(l.released), Import: file != nil}
	l.mu.Unlock()
	if err := l.Request(ctx, wire.MethodAllocate, s.ID, file, request, nil); err != nil {
		return nil, err
	}
	freed := make(map[uint64]bool, len(request.Released))
	for _, id := range request.Released {
		freed[id] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.released = slices.DeleteFunc(l.released, func(id uint64) bool { return freed[id] })
	if l.segments == nil {
		return nil, fault.Interrupted(l.loss, nil)
	}
	l.segments[s] = struct{}{}
	s.addLink(l)
	return s, nil
}
