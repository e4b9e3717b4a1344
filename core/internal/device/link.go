package device

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/options"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// link is the host's end of one plugin process with an open device.
type link struct {
	session *Session
	process *supervisor.Process
	info    Info
	queue   *sched.Queue
	// page stays mapped for as long as the link is reachable, since spinning callers read it with no lock.
	page      *wire.Page
	deaf      atomic.Bool // Nothing more is read from the plugin.
	onPurpose atomic.Bool // The host killed it, so its death does not count against it.

	// The scheduler's lock guards these.
	in         *wire.Reader
	receive    func(wire.Kind, []byte) error
	completion wire.Completion
	pumping    bool
	fatal      *fault.Command // What the driver itself gave as the end of its device.
	givenUp    bool

	mu       sync.Mutex
	out      *wire.Writer
	submit   wire.Submit
	segments map[*segment]struct{} // Nil once disconnected.
}

// launch starts a plugin, and checks the options that it is to be given.
func launch(ctx context.Context, entry discovery.Entry, config Config, logger hclog.Logger) (*supervisor.Process, wire.OpenRequest, error) {
	process, err := supervisor.Start(ctx, supervisor.Spec{
		Entry: entry, Env: config.Env, CPUs: config.CPUs, InProcess: config.InProcess, Logger: logger.Named(entry.Name),
	})
	if err != nil {
		return nil, wire.OpenRequest{}, fmt.Errorf("%v did not start: %w", entry.Key, err)
	}
	request := wire.OpenRequest{Path: config.Path, LogLevel: logger.GetLevel().String()}
	if request.Options, err = options.Resolve(process.Description.Driver, config.Options, config.Dir); err != nil {
		process.Stop()
		return nil, request, config.locate(err)
	}
	return process, request, nil
}

// openDevice gives the plugin its page and opens its device.
func openDevice(ctx context.Context, process *supervisor.Process, request wire.OpenRequest) ([]byte, Info, error) {
	file, err := shm.Create(wire.PageSize)
	if err != nil {
		return nil, Info{}, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	defer file.Close()
	page, err := shm.Map(file, wire.PageSize, true)
	if err != nil {
		return nil, Info{}, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	var reply wire.OpenReply
	if err = process.SendFile(request.Page, file); err == nil {
		err = process.Call(ctx, wire.MethodOpen, request, &reply)
	}
	if err != nil {
		shm.Unmap(page)
		return nil, Info{}, explainStart(process, err)
	}
	return page, Info{DeviceInfo: reply.Device, Private: reply.PrivateMemory}, nil
}

func explainStart(process *supervisor.Process, err error) error {
	if died, ok := errors.AsType[*supervisor.Died](err); ok && died.Exit.Stderr != "" {
		return fmt.Errorf("%v %w\n  its stderr: %s", process.Key, err, died.Exit.Stderr)
	} else if ok {
		return fmt.Errorf("%v %w", process.Key, err)
	}
	return err
}

func withStartTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("it gave no answer within %v", limit))
}

func (s *Session) openLink(ctx context.Context, entry discovery.Entry) (*link, error) {
	ctx, cancel := withStartTimeout(ctx, s.config.StartTimeout)
	defer cancel()
	config := s.config
	if entry.Kind == discovery.Provider {
		config.Path, config.Options = "", nil
	}
	process, request, err := launch(ctx, entry, config, s.Device.logger)
	if err != nil {
		return nil, err
	}
	if entry.Kind == discovery.Provider {
		s.shareOptions(process.Description.Driver, request.Options)
	}
	request.Page, request.Generation = s.set.newID(), s.generation
	page, info, err := openDevice(ctx, process, request)
	if err != nil {
		process.Kill("its device did not open")
		process.Stop()
		return nil, err
	}
	l := &link{session: s, process: process, info: info, page: wire.PageAt(page), segments: map[*segment]struct{}{}}
	runtime.AddCleanup(l, shm.Unmap, page)
	l.out, l.in = l.page.HostEnds(s.generation)
	l.receive = l.complete
	l.queue = s.set.Scheduler.NewQueue(l, s.config.KillTimeout)
	return l, nil
}

// shareOptions gives a provider the device's worker count, and those of the driver's options that it declares too.
func (s *Session) shareOptions(provider hal.DriverInfo, into hal.Options) {
	driver, _ := options.Resolve(s.driver.process.Description.Driver, s.config.Options, s.config.Dir) // It passed before.
	for name, value := range driver {
		if slices.ContainsFunc(provider.Options, func(o hal.Option) bool { return o.Name == name }) {
			into[name] = value
		}
	}
	into["workers"] = strconv.Itoa(max(s.Info.Concurrency, 1))
}

// request makes a control request that creates the object id, if that is not 0. If ctx ends first, the object is
// released when it comes, and the plugin is killed if it never does.
func (l *link) request(ctx context.Context, method string, id uint64, request, result any) error {
	s := l.session
	answered := make(chan error, 1)
	go func() { answered <- l.process.Call(context.WithoutCancel(ctx), method, request, result) }()
	select {
	case err := <-answered:
		return l.explainRequest(err)
	case <-s.accounted:
		return l.explainRequest(&supervisor.Died{})
	case <-ctx.Done():
	}
	go func() {
		for deadline := time.Now().Add(s.config.StartTimeout); ; {
			select {
			case err := <-answered:
				if err == nil {
					l.post(&wire.Release{ID: id})
				} else if status.Of(err) == status.DeviceLost {
					l.process.Kill("it reported: " + err.Error())
				}
				return
			case <-s.accounted:
				return
			case <-time.After(s.config.KillTimeout):
				if l.process.Frozen() || time.Now().After(deadline) {
					l.process.Kill("it did not answer " + method)
				}
			}
		}
	}()
	return fmt.Errorf("%w while waiting for device %s to answer %s%s", status.FromContext(ctx), s.Device.Name, method, l.frozenNote())
}

func (l *link) explainRequest(err error) error {
	s := l.session
	died := errors.As(err, new(*supervisor.Died))
	if !died && status.Of(err) != status.DeviceLost {
		return err
	}
	if !died {
		l.process.Kill("it reported: " + err.Error())
	}
	<-s.accounted
	loss, crashed := errors.AsType[*fault.Loss](s.Err())
	if !crashed {
		return s.Err()
	}
	if !died || l.process.Exit().Fault && loss.Place == (fault.Place{}) {
		return &fault.Loss{Crash: loss.Crash, Role: fault.Culprit}
	}
	return &fault.Loss{Crash: loss.Crash, Role: fault.Bystander}
}

// post sends a record that needs no answer.
func (l *link) post(record wire.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.segments != nil {
		l.out.Add(record)
		l.flush()
	}
}

func (l *link) flush() {
	if err := l.out.Flush(); err != nil {
		l.distrust(err)
	}
}

// distrust kills a plugin that has broken the protocol.
func (l *link) distrust(err error) {
	l.deaf.Store(true)
	l.process.Kill("it broke the protocol: " + err.Error())
}

func (l *link) killOnPurpose(reason string) {
	l.onPurpose.Store(true)
	l.process.Kill(reason)
}

// disconnect stops all traffic, and marks as lost whatever the plugin could have written.
func (l *link) disconnect(loss error) {
	l.deaf.Store(true)
	l.page.HostBell.Ring()
	l.mu.Lock()
	defer l.mu.Unlock()
	for segment := range l.segments {
		segment.forget(l, loss)
	}
	l.segments = nil
}

func (l *link) frozenNote() string {
	if l.process.Frozen() {
		return fmt.Sprintf("; its process %d is frozen, as by SIGSTOP or a debugger", l.process.PID)
	}
	return ""
}

// outOfMemory adds the device's figures to a plugin's report that it has no memory, and leaves other errors alone.
func (s *Session) outOfMemory(err error, requested int64) error {
	if status.Of(err) != status.ResourceExhausted {
		return err
	}
	return s.heaps.ordinary.exhausted(requested, err)
}
