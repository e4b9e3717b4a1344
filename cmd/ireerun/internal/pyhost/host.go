// Package pyhost is the process that holds a runtime for the Python package.
//
// Package lane is its transport, and package queue orders the calls that Python starts.
package pyhost

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// orphanCheck is how often the host looks for its parent, since a child that C code forks may hold the control socket open.
	orphanCheck = 500 * time.Millisecond
	// abandonAfter bounds the wait for a cancelled request, which may be in a step that cannot end, such as reading a pipe.
	abandonAfter = time.Second
)

var (
	errEnded       = errors.New("the runtime was closed")
	errInterrupted = errors.New("the request was interrupted")
)

// host serves one interpreter.
type host struct {
	// life ends when the host is to exit.
	life   context.Context
	stderr io.Writer
	// opened is set by the first request.
	opened  atomic.Pointer[openRuntime]
	objects objects
	// busy is read-locked while a runtime opens or a model loads, which may have processes of their own.
	busy sync.RWMutex
	// finished has the IDs of the watches whose calls are done.
	finished chan lane.ID
}

// Serve answers the interpreter that started this process, until that hangs up or ends, or ctx does.
func Serve(ctx context.Context, protocol int, stdin *os.File, stderr io.Writer) error {
	if protocol != lane.Protocol {
		return status.Errorf(status.Incompatible,
			"the Python package speaks protocol %d, but this command speaks %d; install the package again", protocol, lane.Protocol)
	}
	control, err := lane.NewControl(stdin)
	if err != nil {
		return status.Errorf(status.InvalidArgument, "only the Python package can start this command: %w", err)
	}
	life, end := context.WithCancelCause(ctx)
	defer end(nil)
	h := &host{life: life, stderr: stderr, finished: make(chan lane.ID)}
	go func() {
		h.obey(control)
		end(errEnded)
	}()
	awaitEnd(life, os.Getppid())
	end(errEnded)
	h.close()
	return context.Cause(ctx)
}

// isOrphan is for POSIX. Windows hands the control pipe to no other process, and is slow to name a parent.
func isOrphan(parent int) bool { return runtime.GOOS != "windows" && os.Getppid() != parent }

func awaitEnd(life context.Context, parent int) {
	ticker := time.NewTicker(orphanCheck)
	defer ticker.Stop()
	for life.Err() == nil && !isOrphan(parent) {
		select {
		case <-life.Done():
		case <-ticker.C:
		}
	}
}

// obey follows Python's orders until they end.
func (h *host) obey(control *lane.Control) {
	for {
		order, err := control.Next()
		if err != nil {
			return
		}
		if order.Opened != nil {
			h.addLane(order.ID, order.Opened)
		} else if dropped, err := find[*servedLane](&h.objects, order.ID); err == nil {
			dropped.cancel(errInterrupted)
		}
	}
}

func (h *host) close() {
	idle := make(chan struct{})
	go func() {
		h.busy.Lock() // It stays locked, so nothing more begins.
		close(idle)
	}()
	awaitBriefly(idle)
	h.objects.releaseCalls()
	if opened := h.opened.Load(); opened != nil {
		opened.runtime.Close()
	}
}

func awaitBriefly(signal <-chan struct{}) {
	select {
	case <-signal:
	case <-time.After(abandonAfter):
	}
}

// servedLane is a lane with its goroutine.
type servedLane struct {
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

// Release returns once the lane's request has ended. Python's next request does this first, and so never overtakes that.
func (l *servedLane) Release() {
	l.cancel(errInterrupted)
	awaitBriefly(l.ended)
}

func (h *host) addLane(id lane.ID, l *lane.Lane) {
	ctx, cancel := context.WithCancelCause(h.life)
	served := &servedLane{cancel: cancel, ended: make(chan struct{})}
	h.objects.add(id, served)
	go func() {
		h.serve(ctx, l)
		l.Close()
		close(served.ended)
		h.objects.release(id)
	}()
}

func (h *host) serve(ctx context.Context, l *lane.Lane) {
	for {
		head, err := l.Receive()
		if err != nil {
			return
		}
		h.objects.release(head.Released...)
		err = h.answer(&request{ctx: ctx, Head: head, lane: l})
		if err != nil && l.Fail(ctx, err) != nil {
			return
		}
	}
}
