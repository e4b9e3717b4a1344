// Package link is the host's end of one plugin process with an open device: its rings, its control requests, the
// segments that it has been given, and the report of its crash. It never calls the scheduler on its own account:
// a [sched.Queue] sends through it, and takes completions from it.
package link

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

var lastID, lastSerial atomic.Uint64

// NewID names a segment, an executable, a recording or a descriptor, to any plugin.
func NewID() uint64 { return lastID.Add(1) }

// Settings is what a link knows of its device.
type Settings struct {
	// Device is the name that errors use.
	Device string
	// Domain is where the link's queue goes.
	Domain *sched.Domain
	// RequestTimeout is how long a request may stay unanswered once its caller has given up.
	RequestTimeout time.Duration
	// KillTimeout is how long cancelled work may go on.
	KillTimeout time.Duration
	// OneAtATime keeps a plugin that could execute several submissions at once from doing so.
	OneAtATime bool
	// Guarded keeps the plugin's segments far apart, at addresses that the link knows.
	Guarded bool
}

// Link is safe for many goroutines.
type Link struct {
	Process *supervisor.Process
	Info    Info
	Queue   *sched.Queue

	settings Settings
	serial   uint64
	// page stays mapped for as long as the link is reachable, since polling callers read it with no lock.
	page *wire.Page
	// slots are those of the page that the plugin uses. With one, it completes submissions in order.
	slots []wire.Slot
	// marksRequests is set if the page says which requests the driver is serving.
	marksRequests bool
	spinner       wire.Spinner
	yielder       wire.Yielder
	// turns has an item for each request that has one. It is nil unless the plugin is confined.
	turns chan struct{}

	broken          atomic.Bool // Nothing more is read from the plugin.
	killedOnPurpose atomic.Bool // Its death does not count against it.
	worked          atomic.Bool // A submission has succeeded.
	// disconnected is closed once loss is set.
	disconnected chan struct{}
	loss         error

	// mu guards the fields below. Of the two ring ends, only HasData and CanResume may be used without it.
	mu       sync.Mutex
	out      *wire.Writer
	in       *wire.Reader
	segments map[*Segment]struct{} // Nil once disconnected.
	// released has the private segments whose Release the plugin may not have read yet.
	released []uint64
	guards   *guards // Nil unless the link is guarded.
	flights  flights
	requests []*request
	fatal    *fatalReport
	// culprit is the submission that the plugin was killed for, or 0.
	culprit uint64

	// These are reused, so that a warm call allocates nothing.
	submit      wire.Submit
	completion  wire.Completion
	completions []sched.Completion
	handle      func(wire.Kind, []byte) error
}

// Open opens the device of a process. If that fails, the process is still the caller's to stop.
func Open(ctx context.Context, process *supervisor.Process, request wire.OpenRequest, settings Settings) (*Link, error) {
	request.Features = slices.DeleteFunc(wire.Features(), func(feature string) bool {
		return settings.OneAtATime && feature == wire.FeatureConcurrent
	})
	if err := checkFeatures(process, settings); err != nil {
		return nil, err
	}
	page, reply, err := openDevice(ctx, process, request)
	if err != nil {
		return nil, err
	}
	if settings.Guarded && reply.PrivateMemory {
		wire.UnmapPage(page)
		return nil, status.Errorf(status.Unimplemented, "%v has memory of its own, and only host memory can be guarded; "+
			"compile the model for a CPU to check it", process.Key)
	}
	l := &Link{
		Process:      process,
		Info:         infoOf(reply),
		settings:     settings,
		serial:       lastSerial.Add(1),
		page:         wire.PageAt(page),
		disconnected: make(chan struct{}),
		segments:     map[*Segment]struct{}{},
	}
	runtime.AddCleanup(l, wire.UnmapPage, page)
	if process.Sandboxed() {
		l.turns = make(chan struct{}, confinedRequests)
	}
	if settings.Guarded {
		l.guards = newGuards()
	}
	l.slots = l.page.Slots()[:min(max(reply.Slots, 1), wire.MaxSlots)]
	l.marksRequests = slices.Contains(process.Description.Features, wire.FeatureRequestSlots)
	l.out, l.in = l.page.HostEnds(request.Generation)
	l.handle = l.handleRecordLocked
	l.Queue = settings.Domain.NewQueue(transport{l}, wire.Window, settings.KillTimeout)
	return l, nil
}

func checkFeatures(process *supervisor.Process, settings Settings) error {
	const advice = "rebuild it on this release's SDK"
	has := func(feature string) bool { return slices.Contains(process.Description.Features, feature) }
	switch {
	case process.Sandboxed() && !has(wire.FeatureSandbox):
		return status.Errorf(status.FailedPrecondition, "%v is too old to declare what it needs in a sandbox; %s", process.Key, advice)
	case settings.Guarded && !has(wire.FeatureGuards):
		return status.Errorf(status.FailedPrecondition, "%v is too old for guarded buffers; %s", process.Key, advice)
	}
	return nil
}

// Describe opens the device of a process only to return what it can do.
func Describe(ctx context.Context, process *supervisor.Process, request wire.OpenRequest) (Info, error) {
	request.Features = wire.Features()
	page, reply, err := openDevice(ctx, process, request)
	if err != nil {
		return Info{}, err
	}
	wire.UnmapPage(page)
	return infoOf(reply), nil
}

// openDevice gives the plugin its page and opens its device, with those of the request's features that it has.
func openDevice(ctx context.Context, process *supervisor.Process, request wire.OpenRequest) ([]byte, wire.OpenReply, error) {
	var reply wire.OpenReply
	page, err := sharePage(process, &request)
	if err != nil {
		return nil, reply, err
	}
	request.Features = slices.DeleteFunc(request.Features, func(feature string) bool {
		return !slices.Contains(process.Description.Features, feature)
	})
	err = process.Call(ctx, wire.MethodOpen, request, &reply)
	if err == nil && process.Sandboxed() {
		err = process.Enforce(ctx, reply.Sandbox)
	}
	if err != nil {
		wire.UnmapPage(page)
		return nil, reply, ExplainStart(process, err)
	}
	if !slices.Contains(request.Features, wire.FeatureConcurrent) {
		reply.Slots = 0
	}
	return page, reply, nil
}

// ExplainStart names the plugin, and adds its last words, if err says that it died.
func ExplainStart(process *supervisor.Process, err error) error {
	died, ok := errors.AsType[*supervisor.Died](err)
	switch {
	case !ok:
		return err
	case died.Exit.Stderr == "":
		return fmt.Errorf("%v %w", process.Key, err)
	default:
		return fmt.Errorf("%v %w\n  its stderr: %s", process.Key, err, died.Exit.Stderr)
	}
}

// Device returns the name of the link's device.
func (l *Link) Device() string { return l.settings.Device }

// Guarded reports whether the link is.
func (l *Link) Guarded() bool { return l.settings.Guarded }

// Concurrent reports whether the plugin executes several submissions at once.
func (l *Link) Concurrent() bool { return len(l.slots) > 1 }

// Worked reports whether any submission has succeeded.
func (l *Link) Worked() bool { return l.worked.Load() }

// Release tells the plugin to free an executable or a recording.
func (l *Link) Release(id uint64) { l.post(&wire.Release{ID: id}) }

// post sends a record that needs no answer.
func (l *Link) post(record wire.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.postLocked(record)
}

func (l *Link) postLocked(record wire.Record) {
	if l.segments == nil {
		return
	}
	l.out.Add(record)
	stalled := l.out.Stalled()
	if err := l.out.Flush(); err != nil {
		l.protocolViolation(err)
	}
	if stalled || l.out.Stalled() {
		l.page.StandbyBell.Ring() // The ring must be read, although every runner may be executing.
	}
}

// protocolViolation kills a plugin that has broken the protocol.
func (l *Link) protocolViolation(err error) {
	l.broken.Store(true)
	l.Process.Kill("it broke the protocol: " + err.Error())
}

// KillOnPurpose ends the process for a reason that is not the plugin's own fault.
func (l *Link) KillOnPurpose(reason string) {
	l.killedOnPurpose.Store(true)
	l.Process.Kill(reason)
}

// KilledOnPurpose reports whether KillOnPurpose has been called, or cancelled work got the process killed.
func (l *Link) KilledOnPurpose() bool { return l.killedOnPurpose.Load() }

// Disconnect stops all traffic, and marks as lost whatever the plugin could have written. Call it once, and then fail
// the queue.
func (l *Link) Disconnect(loss error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broken.Store(true)
	l.page.HostBell.Ring()
	l.page.DetachBells()
	for segment := range l.segments {
		segment.forget(l, loss)
	}
	l.segments = nil
	l.flights = flights{}
	l.loss = loss
	close(l.disconnected)
}

func (l *Link) frozenNote() string {
	if l.Process.Frozen() {
		return fmt.Sprintf("; its process %d is frozen, as by SIGSTOP or a debugger", l.Process.PID)
	}
	return ""
}
