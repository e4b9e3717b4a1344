package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/offer"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// candidate is a provider that knows some of an executable's offers.
type candidate struct {
	name string
	// process is set if it had to be launched to list its kernels. Its device is not open.
	process *supervisor.Process
}

// takeOver moves native code from the driver to the provider that knows most of its offers, if any does.
// A driver that has kernels of its own for the code keeps it. The caller gives up its reference to code.
func (s *Session) takeOver(ctx context.Context, code *command.Executable, source hal.Source) (*command.Executable, error) {
	offered := code.OpenOffers()
	turnedOff := s.config.Providers != nil && len(s.config.Providers) == 0
	driverTakes := slices.ContainsFunc(code.Info.Exports, func(export hal.Export) bool { return export.TakenOver })
	if len(offered) == 0 || s.Info.Private || turnedOff || driverTakes {
		return code, nil
	}
	moved, err := s.loadInBestProvider(ctx, offered, source)
	if err != nil {
		code.Release()
		return nil, err
	}
	if moved != nil {
		code.Release()
		code = moved
	}
	if open := code.OpenOffers(); len(open) > 0 && !s.Device.warnedOfOffers.Swap(true) {
		s.Device.logger.Warn("no provider takes some dispatches that a module offers, so its own slower code runs; "+
			"call plugins.Embed() first in main, or put an ireerun-ukernels-NAME that has these kernels on PATH, "+
			"and check the device's providers setting", "kernels", wire.Clip(strings.Join(open, " ")))
	}
	return code, nil
}

// loadInBestProvider returns nil if no provider will do. It fails only if ctx or the session has ended.
func (s *Session) loadInBestProvider(ctx context.Context, offered []string, source hal.Source) (*command.Executable, error) {
	if err := s.providers.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.providers.release()
	refused := map[string]bool{}
	for {
		best := s.bestCandidateLocked(ctx, offered, refused)
		if best == nil {
			return nil, s.interruption(ctx)
		}
		code, err := s.loadInCandidateLocked(ctx, best, source)
		if err == nil {
			return code, nil
		}
		if err := s.interruption(ctx); err != nil {
			return nil, err
		}
		s.skipProvider(best.name, err)
		refused[best.name] = true
	}
}

// interruption returns why a search for a provider must end, or nil.
func (s *Session) interruption(ctx context.Context) error {
	if lost := s.Err(); lost != nil {
		return fault.Interrupted(lost, nil)
	}
	if err := status.FromContext(ctx); err != nil {
		return fmt.Errorf("%w while starting a microkernel provider", err)
	}
	return nil
}

// bestCandidateLocked returns the first of the providers that know most of the offered names, or nil if none knows any.
func (s *Session) bestCandidateLocked(ctx context.Context, offered []string, refused map[string]bool) *candidate {
	var best *candidate
	most := 0
	for name := range s.providerNames() {
		if refused[name] {
			continue
		}
		kernels, process := s.listKernelsLocked(ctx, name)
		next, known := &candidate{name: name, process: process}, countKnown(offered, kernels)
		if known <= most {
			next.dismiss()
			continue
		}
		best.dismiss()
		best = next
		most = known
		if most == len(offered) {
			break
		}
	}
	return best
}

func countKnown(offered []string, kernels []hal.Kernel) (count int) {
	for _, name := range offered {
		if slices.Contains(kernels, offer.Listing(name)) {
			count++
		}
	}
	return count
}

func (c *candidate) dismiss() {
	if c != nil && c.process != nil {
		c.process.Stop()
	}
}

// listKernelsLocked launches a provider only if there is no other way to know, and then returns its process too.
// One that does not start has no kernels.
func (s *Session) listKernelsLocked(ctx context.Context, name string) ([]hal.Kernel, *supervisor.Process) {
	if provider := s.providers.started[name]; provider != nil {
		return provider.Kernels(), nil
	}
	if kernels, ok := s.providers.listed[name]; ok {
		return kernels, nil
	}
	entry, err := s.findProvider(name)
	if err == nil && entry.Embedded != nil {
		s.providers.listed[name] = entry.Embedded.Info().Kernels
		return s.providers.listed[name], nil
	}
	process, err := s.launchProvider(ctx, name)
	if err == nil {
		s.providers.listed[name] = process.Description.Driver.Kernels
		return s.providers.listed[name], process
	}
	if ctx.Err() == nil {
		s.providers.listed[name] = nil
		s.skipProvider(name, err)
	}
	return nil, nil
}

// loadInCandidateLocked adds a new process to the session only once it has the code, so that its failure costs nothing.
func (s *Session) loadInCandidateLocked(ctx context.Context, c *candidate, source hal.Source) (*command.Executable, error) {
	if provider := s.providers.started[c.name]; provider != nil {
		return s.Load(ctx, provider.link, source)
	}
	l, err := s.openProvider(ctx, c.name, c.process)
	if err != nil {
		if ctx.Err() == nil {
			s.providers.listed[c.name] = nil
		}
		return nil, err
	}
	code, err := s.loadOnTrial(ctx, l, source)
	if err != nil {
		if ctx.Err() == nil { // The driver could load it, so another executable would likely fare no better.
			s.providers.listed[c.name] = nil
		}
		discard(l, err)
		return nil, err
	}
	if _, err := s.addProviderLocked(c.name, l); err != nil {
		return nil, err
	}
	return code, nil
}

// loadOnTrial loads code into a process that the session does not watch yet.
func (s *Session) loadOnTrial(ctx context.Context, l *link.Link, source hal.Source) (*command.Executable, error) {
	ctx, endTimeout := withStartTimeout(ctx, s.config.StartTimeout)
	defer endTimeout()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-l.Process.Done():
			cancel(link.ExplainStart(l.Process, &supervisor.Died{Exit: l.Process.Exit()}))
		case <-s.Device.set.life.Done():
			cancel(errors.New("the runtime is closed"))
		case <-ctx.Done():
		}
	}()
	code, err := s.Load(ctx, l, source)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return code, nil
}
