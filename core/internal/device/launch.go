package device

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/options"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

func withStartTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("it gave no answer within %v", limit))
}

// launch starts a plugin.
func launch(ctx context.Context, entry discovery.Entry, config Config, output supervisor.Output) (*supervisor.Process, error) {
	output.Logger = output.Logger.Named(entry.Name)
	process, err := supervisor.Start(ctx, supervisor.Spec{
		Entry:     entry,
		Env:       config.Env,
		CPUs:      config.CPUs,
		InProcess: config.InProcess,
		Sandbox:   config.Sandbox,
		Output:    output,
	})
	if err != nil {
		return nil, fmt.Errorf("%v did not start: %w", entry.Key, err)
	}
	return process, nil
}

// openRequest returns a request with the checked options that a plugin is to be given.
func openRequest(process *supervisor.Process, config Config, logger hclog.Logger) (wire.OpenRequest, error) {
	resolved, err := options.Resolve(process.Description.Driver, config.Options, config.Dir)
	if err != nil {
		return wire.OpenRequest{}, config.locate(err)
	}
	request := wire.OpenRequest{Options: resolved, LogLevel: logger.GetLevel().String(), ZeroMemory: config.ZeroMemory}
	if config.Sandbox {
		request.Sandbox = config.sandboxBounds()
	}
	return request, nil
}

func (s *Session) launch(ctx context.Context, entry discovery.Entry) (*supervisor.Process, error) {
	output := s.Device.set.output
	output.Logger = s.Device.logger
	return launch(ctx, entry, s.config, output)
}

func (s *Session) openDriver(entry discovery.Entry) (*link.Link, error) {
	ctx, cancel := withStartTimeout(s.Device.set.life, s.config.StartTimeout)
	defer cancel()
	process, err := s.launch(ctx, entry)
	if err != nil {
		return nil, err
	}
	return s.openLink(ctx, process)
}

// providerStart bounds a step of a provider's start. It ends with ctx, but does not derive from it, since gRPC might
// keep a call's context for longer than it may.
func (s *Session) providerStart(ctx context.Context) (context.Context, context.CancelFunc) {
	starting, cancel := withStartTimeout(s.Device.set.life, s.config.StartTimeout)
	stop := context.AfterFunc(ctx, cancel)
	return starting, func() {
		stop()
		cancel()
	}
}

func (s *Session) findProvider(name string) (discovery.Entry, error) {
	entry, err := s.Device.set.search.Find(discovery.Key{Kind: discovery.Provider, Name: name})
	if err != nil {
		return entry, s.config.locate(err)
	}
	return entry, nil
}

func (s *Session) launchProvider(ctx context.Context, name string) (*supervisor.Process, error) {
	entry, err := s.findProvider(name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.providerStart(ctx)
	defer cancel()
	return s.launch(ctx, entry)
}

// openProvider opens the device of a provider's process, which it launches first if that is nil.
func (s *Session) openProvider(ctx context.Context, name string, process *supervisor.Process) (*link.Link, error) {
	if process == nil {
		var err error
		process, err = s.launchProvider(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := s.providerStart(ctx)
	defer cancel()
	return s.openLink(ctx, process)
}

// openLink opens the device of the session's driver, or of one of its providers. If that fails, it ends the process.
func (s *Session) openLink(ctx context.Context, process *supervisor.Process) (*link.Link, error) {
	config, isProvider := s.config, process.Key.Kind == discovery.Provider
	if isProvider {
		config.Options = nil
	}
	request, err := openRequest(process, config, s.Device.logger)
	if err != nil {
		process.Stop()
		return nil, err
	}
	request.Generation = s.generation
	if isProvider {
		s.shareOptions(process.Description.Driver, request.Options)
	} else {
		request.Path = config.path()
	}
	l, err := link.Open(ctx, process, request, link.Settings{
		Device:         s.Device.Name,
		Domain:         s.Device.Domain,
		RequestTimeout: config.StartTimeout,
		KillTimeout:    config.KillTimeout,
		OneAtATime:     isProvider && !s.driver.Concurrent(),
		Guarded:        config.GuardBuffers,
	})
	if err != nil {
		process.Kill("its device did not open")
		process.Stop()
		return nil, err
	}
	return l, nil
}

// shareOptions gives a provider the device's worker count, and those of the driver's options that it declares too.
func (s *Session) shareOptions(provider hal.DriverInfo, into hal.Options) {
	driver, _ := options.Resolve(s.driver.Process.Description.Driver, s.config.Options, s.config.Dir) // It passed before.
	for name, value := range driver {
		if slices.ContainsFunc(provider.Options, func(o hal.Option) bool { return o.Name == name }) {
			into[name] = value
		}
	}
	into["workers"] = strconv.Itoa(max(s.Info.Concurrency, 1))
}
