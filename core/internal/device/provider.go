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
	// lock guards the maps. It is a channel, so that a caller can give up waiting for it.
	lock    chan struct{}
	started map[string]*Provider
	// listed has the kernels of providers that were considered for offers. One that did not start has none.
	listed map[string][]hal.Kernel
}

func (p *providers) acquire(ctx context.Context) error {
	select {
	case p.lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting for a microkernel provider to start", status.FromContext(ctx))
	}
}

func (p *providers) release() { <-p.lock }

// Provider returns the first provider that has all of imports. Its error lists what each one lacks.
func (s *Session) Provider(ctx context.Context, importer string, imports []vm.Import) (*Provider, error) {
	if err := s.providers.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.providers.release()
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
			s.skipProvider(name, err)
			continue
		}
		missing := mismatches(imports, provider.Kernels())
		if provider.takesOnlyOffers() {
			missing = []string{"it runs no VMVX"}
		}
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

func (s *Session) skipProvider(name string, err error) {
	s.Device.logger.Warn("skipping a microkernel provider", "provider", name, "error", err)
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
	const mostListed = 100
	var lines []string
	for _, wanted := range imports {
		if len(lines) == mostListed {
			return append(lines, "and perhaps more")
		}
		if slices.Contains(kernels, hal.Kernel{Name: wanted.Name, Signature: wanted.Signature}) {
			continue
		}
		words := vm.DescribeSignature(wanted.Signature)
		if i := slices.IndexFunc(kernels, func(k hal.Kernel) bool { return k.Name == wanted.Name }); i >= 0 {
			lines = append(lines, fmt.Sprintf("%s is imported as %s, but provided as %s", wanted.Name, words, vm.DescribeSignature(kernels[i].Signature)))
		} else if !wanted.Optional {
			lines = append(lines, fmt.Sprintf("%.200s %s is missing", wanted.Name, words))
		}
	}
	return lines
}

func (s *Session) startProviderLocked(ctx context.Context, name string) (*Provider, error) {
	if provider := s.providers.started[name]; provider != nil {
		return provider, nil
	}
	l, err := s.openProvider(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	return s.addProviderLocked(name, l)
}

// addProviderLocked makes an open provider part of the session, or ends it.
func (s *Session) addProviderLocked(name string, l *link.Link) (*Provider, error) {
	if err := s.addLink(l); err != nil {
		discard(l, err)
		return nil, err
	}
	l.Queue.Join(s.driver.Queue)
	provider := &Provider{link: l, memory: s.Memory}
	s.providers.started[name] = provider
	return provider, nil
}

// discard ends a process that is no part of a session.
func discard(l *link.Link, cause error) {
	l.Disconnect(cause)
	l.Queue.Fail(func(*sched.Call) error { return cause })
	l.Process.Stop()
}

func (p *Provider) takesOnlyOffers() bool {
	isImport := func(kernel hal.Kernel) bool { return kernel.Signature != "" }
	return !slices.Contains(p.link.Info.Formats, hal.VMVXFormat) && !slices.ContainsFunc(p.Kernels(), isImport)
}

// Kernels lists what the provider has.
func (p *Provider) Kernels() []hal.Kernel { return p.link.Process.Description.Driver.Kernels }
