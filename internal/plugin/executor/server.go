// Package executor is the plugin's side of the protocol: it turns requests and records into calls on a [hal.Driver].
package executor

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/codefile"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Server serves one device of one driver.
type Server struct {
	driver     hal.Driver
	logger     hclog.Logger
	files      *inbox
	ownProcess bool
	// sandbox is nil unless the server has a process of its own to confine.
	sandbox Sandbox
	channel *platform.Channel
	// confined is set from when the process is about to be.
	confined atomic.Bool

	// life guards the fields below. Every request holds it for reading, so that the device is not closed under one.
	life     sync.RWMutex
	stopped  bool
	executor *executor
}

// New returns a server that takes descriptors from channel, which it comes to own.
func New(driver hal.Driver, logger hclog.Logger, channel *platform.Channel) *Server {
	return &Server{driver: driver, logger: logger, files: newInbox(channel), channel: channel}
}

// Run returns once the host has hung up and the device is closed. That takes as long as a running kernel does.
func (s *Server) Run() {
	<-s.files.closed
	s.life.Lock()
	defer s.life.Unlock()
	s.stopped = true
	if s.executor != nil {
		s.executor.stop()
	}
	s.files.discard()
}

// Handle is a [wire.Control].
func (s *Server) Handle(ctx context.Context, method string, request []byte) ([]byte, error) {
	if method == wire.MethodOpen {
		s.life.Lock()
		defer s.life.Unlock()
	} else {
		s.life.RLock()
		defer s.life.RUnlock()
	}
	return wire.EncodeReply(s.dispatch(ctx, method, request))
}

func (s *Server) dispatch(ctx context.Context, method string, request []byte) (any, error) {
	switch {
	case s.stopped:
		return nil, status.Errorf(status.Unavailable, "the plugin has stopped")
	case method == wire.MethodDescribe:
		return wire.Description{Driver: s.driver.Info(), Features: wire.Features()}, nil
	case method == wire.MethodListDevices:
		return decodeFor(ctx, request, s.listDevices)
	case method == wire.MethodOpen && s.executor == nil:
		return decodeFor(ctx, request, s.open)
	case s.executor == nil:
		return nil, status.Errorf(status.FailedPrecondition, "%s came before Open", method)
	case method == wire.MethodLoadExecutable:
		return decodeFor(ctx, request, s.loadExecutable)
	case method == wire.MethodAllocate:
		return decodeFor(ctx, request, s.allocate)
	case method == wire.MethodCallKernel:
		return decodeFor(ctx, request, s.callKernel)
	}
	return nil, status.Errorf(status.Unimplemented, "the plugin cannot serve %s now", method)
}

func decodeFor[R any](ctx context.Context, data []byte, handle func(context.Context, R) (any, error)) (any, error) {
	var request R
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, status.Errorf(status.InvalidArgument, "malformed request: %w", err)
	}
	return handle(ctx, request)
}

func (s *Server) settings(request wire.OpenRequest) hal.Settings {
	if level := hclog.LevelFromString(request.LogLevel); s.ownProcess && level != hclog.NoLevel {
		s.logger.SetLevel(level)
	}
	return hal.Settings{Path: request.Path, Options: request.Options, Logger: s.logger, ZeroMemory: request.ZeroMemory}
}

func (s *Server) listDevices(ctx context.Context, request wire.OpenRequest) (any, error) {
	return s.driver.Devices(ctx, s.settings(request))
}

func (s *Server) open(ctx context.Context, request wire.OpenRequest) (any, error) {
	page, err := s.files.mapPage(request)
	if err != nil {
		return nil, err
	}
	if s.ownProcess && !slices.Contains(request.Features, wire.FeatureStdout) {
		_ = platform.StdoutToStderr() // Without it the text is only lost.
	}
	settings := s.settings(request)
	settings.Lanes = wire.PageAt(page).Lanes[:]
	settings.Sandboxed = request.Sandbox != nil
	device, needs, err := s.openDevice(ctx, settings)
	if err != nil {
		wire.UnmapPage(page)
		return nil, err
	}
	reply := describeOpened(device, request.Features)
	if needed := threadsFor(reply); s.ownProcess && runtime.GOMAXPROCS(0) < needed {
		runtime.GOMAXPROCS(needed)
	}
	if settings.Sandboxed {
		reply.Sandbox, err = s.confine(needs, *request.Sandbox, reply)
		if err != nil {
			err = errors.Join(err, device.Close())
			wire.UnmapPage(page)
			return nil, err
		}
	}
	s.executor = startExecutor(device, max(reply.Slots, 1), s.files, page, request.Generation, s.logger)
	s.logger.Debug("device open", "name", reply.Device.Name, "concurrency", reply.Device.Concurrency)
	return reply, nil
}

// describeOpened says what a device can do, of the features that the host will use.
func describeOpened(device hal.Device, features []string) wire.OpenReply {
	reply := wire.OpenReply{Device: device.Info()}
	_, reply.PrivateMemory = device.(hal.Allocator)
	_, reply.Asynchronous = device.(hal.Asynchronous)
	if concurrent, ok := device.(hal.Concurrent); ok && slices.Contains(features, wire.FeatureConcurrent) {
		reply.Slots = min(concurrent.MaxSubmissions(), wire.MaxSlots)
	}
	if importer, ok := device.(hal.Importer); ok && slices.Contains(features, wire.FeatureImports) {
		alignment := importer.ImportAlignment()
		reply.Imports = alignment > 0 && int64(os.Getpagesize())%alignment == 0
	}
	return reply
}

// threadsFor returns how many threads must be able to run Go at once. Busy ones must not keep the hang-up, control
// requests or new submissions from being seen.
func threadsFor(opened wire.OpenReply) int {
	spare := 2
	if opened.Slots > 0 {
		spare += 2
	}
	return busyThreads(opened) + spare
}

// busyThreads returns how many of the plugin's threads a device's work can keep busy.
func busyThreads(opened wire.OpenReply) int {
	if opened.PrivateMemory { // Its workgroups run on another chip, so only its submissions take threads.
		return max(opened.Slots, 1)
	}
	return opened.Device.Concurrency
}

func (s *Server) loadExecutable(ctx context.Context, request wire.LoadRequest) (any, error) {
	file, err := s.files.take(request.ID, request.Size)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := platform.Map(file, request.Size, false)
	if err != nil {
		return nil, errCannotMap(request.Size, err)
	}
	defer platform.Unmap(data)
	defer codefile.Add(data, file)()
	return withBreadcrumb(s.executor.page, request.ID, func() (any, error) {
		loaded, err := s.executor.device.LoadExecutable(ctx, hal.Source{Format: request.Format, Data: data, Constants: request.Constants})
		if err != nil {
			return nil, err
		}
		s.executor.objects.add(request.ID, loaded)
		return loaded.Info(), nil
	})
}

func (s *Server) allocate(_ context.Context, request wire.AllocateRequest) (any, error) {
	allocator, ok := s.executor.device.(hal.Allocator)
	if !ok {
		return nil, status.Errorf(status.Unimplemented, "the device has no memory of its own")
	}
	s.executor.objects.release(request.Released...)
	if request.Import {
		return s.importSegment(request)
	}
	return withBreadcrumb(s.executor.page, request.ID, func() (any, error) {
		memory, err := allocator.Allocate(request.Size)
		if err != nil {
			return nil, err
		}
		s.executor.objects.add(request.ID, &segment{memory: memory})
		return struct{}{}, nil
	})
}

func (s *Server) importSegment(request wire.AllocateRequest) (any, error) {
	host, err := s.files.mapFile(request.ID, request.Size, true)
	if err != nil {
		return nil, err
	}
	importer, ok := s.executor.device.(hal.Importer)
	if !ok {
		platform.Unmap(host)
		return nil, status.Errorf(status.Unimplemented, "the device cannot import memory")
	}
	return withBreadcrumb(s.executor.page, request.ID, func() (any, error) {
		memory, err := importer.Import(host)
		if err != nil {
			platform.Unmap(host)
			return nil, err
		}
		s.executor.objects.add(request.ID, &segment{memory: memory, imported: host})
		return struct{}{}, nil
	})
}

func (s *Server) callKernel(_ context.Context, request wire.KernelRequest) (any, error) {
	var data []byte
	if request.File != 0 {
		var err error
		data, err = s.files.mapFile(request.File, request.Size, true)
		if err != nil {
			return nil, err
		}
		defer platform.Unmap(data)
	}
	caller, ok := s.executor.device.(hal.KernelCaller)
	if !ok {
		return nil, status.Errorf(status.Unimplemented, "the provider serves no kernels to a module's host code")
	}
	args := make([]hal.KernelArgument, len(request.Arguments))
	for i, arg := range request.Arguments {
		args[i].Bits = arg.Bits
		if arg.IsBuffer {
			args[i].Buffer = data[arg.Offset : arg.Offset+arg.Length : arg.Offset+arg.Length]
		}
	}
	return withBreadcrumb(s.executor.page, request.ID, func() (any, error) { return caller.CallKernel(request.Name, args) })
}
