package device

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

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

// launch starts a plugin, and returns a request with the checked options that it is to be given.
func launch(ctx context.Context, entry discovery.Entry, config Config, output supervisor.Output) (*supervisor.Process, wire.OpenRequest, error) {
	request := wire.OpenRequest{LogLevel: output.Logger.GetLevel().String()}
	output.Logger = output.Logger.Named(entry.Name)
	process, err := supervisor.Start(ctx, supervisor.Spec{
		Entry:     entry,
		Env:       config.Env,
		CPUs:      config.CPUs,
		InProcess: config.InProcess,
		Output:    output,
	})
	if err != nil {
		return nil, request, fmt.Errorf("%v did not start: %w", entry.Key, err)
	}
	request.Options, err = options.Resolve(process.Description.Driver, config.Options, config.Dir)
	if err != nil {
		process.Stop()
		return nil, request, config.locate(err)
	}
	return process, request, nil
}

// openLink starts the session's driver, or one of its providers.
func (s *Session) openLink(ctx context.Context, entry discovery.Entry) (*link.Link, error) {
	ctx, cancel := withStartTimeout(ctx, s.config.StartTimeout)
	defer cancel()
	config, isProvider := s.config, entry.Kind == discovery.Provider
	if isProvider {
		config.Options = nil
	}
	output := s.Device.set.output
	output.Logger = s.Device.logger
	process, request, err := launch(ctx, entry, config, output)
	if err != nil {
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
