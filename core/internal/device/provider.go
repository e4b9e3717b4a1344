package device

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/status"
)

// Provider is a running microkernel provider.
type Provider struct {
	link    *link.Link
	memory  *memory.Pool
	answers answers
}

// providers are started only when an executable needs one.
type providers struct {
	// lock guards started. It is a channel, so that a caller can give up waiting for it.
	lock    chan struct{}
	started map[string]*Provider
}

// Provider returns the first provider that has all of imports. Its error lists what each one lacks.
func (s *Session) Provider(ctx context.Context, importer string, imports []vm.Import) (*Provider, error) {
	select {
	case s.providers.lock <- struct{}{}:
		defer func() { <-s.providers.lock }()
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while waiting for a microkernel provider to start", status.FromContext(ctx))
	}
	code, report := status.NotFound, ""
	for name := range s.providerNames() {
		provider, err := s.startProviderLocked(ctx, name)
		if lost := s.Err(); lost != nil {
			return nil, fault.Interrupted(lost, nil)
		}
		if err != nil && ctx.Err() != nil {
			return nil, fmt.Errorf("%w while starting microkernel provider %s", status.FromContext(ctx), name)
		}
		if err != nil {
			code = status.Of(err)
			report += "\n  " + err.Error()
			s.Device.logger.Warn("skipping a microkernel provider", "provider", name, "error", err)
			continue
		}
		missing := mismatches(imports, provider.Kernels())
		if len(missing) == 0 {
			return provider, nil
		}
		code = status.Incompatible
		report += fmt.Sprintf("\n  provider %s:\n    %s", name, strings.Join(missing, "\n    "))
	}
	if report == "" {
		report = "\n  there is none; call plugins.Embed() first in main, or put an ireerun-ukernels-NAME on PATH"
	}
	return nil, status.Errorf(code, "no microkernel provider of device %s can run %s:%s", s.Device.Name, importer, report)
}

// providerNames searches folders only if no embedded provider will do.
func (s *Session) providerNames() iter.Seq[string] {
	if s.config.Providers != nil {
		return slices.Values(s.config.Providers)
	}
	return func(yield func(string) bool) {
		embedded := discovery.Embedded(discovery.Provider)
		for _, entry := range embedded {
			if !yield(entry.Name) {
				return
			}
		}
		for _, entry := range s.Device.set.search.List(discovery.Provider)[len(embedded):] {
			if !yield(entry.Name) {
				return
			}
		}
	}
}

func mismatches(imports []vm.Import, kernels []hal.Kernel) []string {
	var lines []string
	for _, wanted := range imports {
		if slices.Contains(kernels, hal.Kernel{Name: wanted.Name, Signature: wanted.Signature}) {
			continue
		}
		words := vm.DescribeSignature(wanted.Signature)
		if i := slices.IndexFunc(kernels, func(k hal.Kernel) bool { return k.Name == wanted.Name }); i >= 0 {
			lines = append(lines, fmt.Sprintf("%s is imported as %s, but provided as %s", wanted.Name, words, vm.DescribeSignature(kernels[i].Signature)))
		} else if !wanted.Optional {
			lines = append(lines, fmt.Sprintf("%s %s is missing", wanted.Name, words))
		}
	}
	return lines
}

func (s *Session) startProviderLocked(ctx context.Context, name string) (*Provider, error) {
	if provider := s.providers.started[name]; provider != nil {
		return provider, nil
	}
	entry, err := s.Device.set.search.Find(discovery.Key{Kind: discovery.Provider, Name: name})
	if err != nil {
		return nil, s.config.locate(err)
	}
	// The start does not derive from a call's context, which gRPC might keep for longer than it may.
	starting, cancel := context.WithCancel(s.Device.set.life)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	l, err := s.openLink(starting, entry)
	if err != nil {
		return nil, err
	}
	if err := s.addLink(l); err != nil {
		l.Disconnect(err)
		l.Queue.Fail(func(*sched.Call) error { return err })
		l.Process.Stop()
		return nil, err
	}
	provider := &Provider{link: l, memory: s.Memory}
	s.providers.started[name] = provider
	return provider, nil
}

// Kernels lists what the provider offers.
func (p *Provider) Kernels() []hal.Kernel { return p.link.Process.Description.Driver.Kernels }
