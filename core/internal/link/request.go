package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Request makes a control request that creates the object id, if that is not 0. If ctx ends first, the object is
// released when it comes, and the plugin is killed if it never does.
func (l *Link) Request(ctx context.Context, method string, id uint64, request, result any) error {
	answered := make(chan error, 1)
	go func() { answered <- l.Process.Call(context.WithoutCancel(ctx), method, request, result) }()
	select {
	case err := <-answered:
		return l.explainRequest(err)
	case <-l.disconnected:
		return l.explainRequest(&supervisor.Died{})
	case <-ctx.Done():
		go l.outliveCaller(method, id, answered)
		return fmt.Errorf("%w while waiting for device %s to answer %s%s", status.FromContext(ctx), l.Device(), method, l.frozenNote())
	}
}

// outliveCaller sees to a request whose caller has given up.
func (l *Link) outliveCaller(method string, id uint64, answered <-chan error) {
	deadline := time.Now().Add(l.settings.RequestTimeout)
	for {
		select {
		case err := <-answered:
			if err == nil {
				l.Release(id)
			} else if status.Of(err) == status.DeviceLost {
				l.Process.Kill("it reported: " + err.Error())
			}
			return
		case <-l.disconnected:
			return
		case <-time.After(l.settings.KillTimeout):
			if l.Process.Frozen() || time.Now().After(deadline) {
				l.Process.Kill("it did not answer " + method)
			}
		}
	}
}

// explainRequest turns the end of the plugin during a request into the loss as its caller sees it.
func (l *Link) explainRequest(err error) error {
	died := errors.As(err, new(*supervisor.Died))
	if !died && status.Of(err) != status.DeviceLost {
		return err
	}
	if !died {
		l.Process.Kill("it reported: " + err.Error())
	}
	<-l.disconnected
	loss, crashed := errors.AsType[*fault.Loss](l.loss)
	if !crashed {
		return l.loss
	}
	faultedOutsideCommands := l.Process.Exit().Fault && loss.Place == (fault.Place{})
	if !died || faultedOutsideCommands {
		return &fault.Loss{Crash: loss.Crash, Role: fault.Culprit}
	}
	return fault.AsBystander(loss)
}

// Allocate returns a segment of the device's private memory. The plugin first frees every such segment that has been
// released, whatever it has yet to read from the ring.
func (l *Link) Allocate(ctx context.Context, size int64) (*Segment, error) {
	s := &Segment{ID: NewID(), Size: size}
	l.mu.Lock()
	request := wire.AllocateRequest{ID: s.ID, Size: size, Released: slices.Clone(l.released)}
	l.mu.Unlock()
	if err := l.Request(ctx, wire.MethodAllocate, s.ID, request, nil); err != nil {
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
		return nil, fault.AsBystander(l.loss)
	}
	l.segments[s] = struct{}{}
	s.addLink(l)
	return s, nil
}
