package device

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Provider is a running microkernel provider.
type Provider struct {
	link    *link
	answers sync.Map // The results of kernels that take no buffer, by name and arguments.
}

// providers are started only when an executable needs one.
type providers struct {
	turn    chan struct{} // A lock that a caller can give up waiting for.
	started map[string]*Provider
}

// Provider returns the first provider that has all of imports. Its error lists what each one lacks.
func (s *Session) Provider(ctx context.Context, importer string, imports []vm.Import) (*Provider, error) {
	select {
	case s.providers.turn <- struct{}{}:
		defer func() { <-s.providers.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while waiting for a microkernel provider to start", status.FromContext(ctx))
	}
	code, report := status.NotFound, ""
	for name := range s.providerNames() {
		provider, err := s.startProvider(ctx, name)
		if ctx.Err() != nil && err != nil || s.Err() != nil {
			return nil, cmp.Or(s.bystander(), fmt.Errorf("%w while starting microkernel provider %s", status.FromContext(ctx), name))
		}
		if err != nil {
			code, report = status.Of(err), report+"\n  "+err.Error()
			s.Device.logger.Warn("skipping a microkernel provider", "provider", name, "error", err)
			continue
		}
		missing := mismatches(imports, provider.Kernels())
		if len(missing) == 0 {
			return provider, nil
		}
		code, report = status.Incompatible, fmt.Sprintf("%s\n  provider %s:\n    %s", report, name, strings.Join(missing, "\n    "))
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
		for _, entry := range s.set.search.List(discovery.Provider)[len(embedded):] {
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

func (s *Session) startProvider(ctx context.Context, name string) (*Provider, error) {
	if provider := s.providers.started[name]; provider != nil {
		return provider, nil
	}
	entry, err := s.set.search.Find(discovery.Key{Kind: discovery.Provider, Name: name})
	if err != nil {
		return nil, s.config.locate(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.set.life, cancel)()
	l, err := s.openLink(ctx, entry)
	if err != nil {
		return nil, err
	}
	scheduler := s.set.Scheduler
	scheduler.Lock()
	if err = s.Err(); err == nil {
		s.links.Store(new(append(slices.Clone(*s.links.Load()), l)))
		s.watch(l)
	} else {
		l.queue.Lose(func(*sched.Op) error { return err })
	}
	scheduler.Unlock()
	if err != nil {
		l.process.Stop()
		return nil, err
	}
	if s.providers.started == nil {
		s.providers.started = map[string]*Provider{}
	}
	s.providers.started[name] = &Provider{link: l}
	return s.providers.started[name], nil
}

// Kernels lists what the provider offers.
func (p *Provider) Kernels() []hal.Kernel { return p.link.process.Description.Driver.Kernels }

// CallKernel runs a kernel for a module's host code. Buffers go to the provider as copies; those that it may change
// come back.
func (p *Provider) CallKernel(ctx context.Context, name string, args []vm.Value) ([]uint64, error) {
	request := wire.KernelRequest{Name: name}
	places := map[*vm.Buffer]int64{}
	for _, arg := range args {
		buffer, isBuffer := arg.Ref.(*vm.Buffer)
		if !isBuffer {
			request.Arguments = append(request.Arguments, wire.KernelArgument{Bits: arg.Bits})
			continue
		}
		if _, placed := places[buffer]; !placed {
			places[buffer] = request.Size
			request.Size += roundUp(buffer.Len()+1, Alignment)
		}
		request.Arguments = append(request.Arguments, wire.KernelArgument{IsBuffer: true, Offset: places[buffer], Length: buffer.Len()})
	}
	if len(places) > 0 {
		return p.callWithBuffers(ctx, request, places)
	}
	key := fmt.Sprint(request)
	if answer, ok := p.answers.Load(key); ok {
		return answer.([]uint64), nil
	}
	var results []uint64
	if err := p.link.request(ctx, wire.MethodCallKernel, 0, request, &results); err != nil {
		return nil, err
	}
	p.answers.Store(key, results)
	return results, nil
}

func (p *Provider) callWithBuffers(ctx context.Context, request wire.KernelRequest, places map[*vm.Buffer]int64) ([]uint64, error) {
	s := p.link.session
	file, err := shm.Create(request.Size)
	if err != nil {
		return nil, s.heaps.ordinary.exhausted(request.Size, err)
	}
	defer file.Close()
	for buffer, offset := range places {
		data, err := buffer.Bytes()
		if err != nil {
			return nil, err
		}
		if _, err := file.WriteAt(data, offset); err != nil {
			return nil, s.heaps.ordinary.exhausted(request.Size, err)
		}
	}
	request.File = s.set.newID()
	if err := p.link.process.SendFile(request.File, file); err != nil {
		return nil, err
	}
	var results []uint64
	if err := p.link.request(ctx, wire.MethodCallKernel, 0, request, &results); err != nil {
		return nil, err
	}
	for buffer, offset := range places {
		if buffer.Writable() {
			data, _ := buffer.Bytes() // It was read above.
			if _, err := file.ReadAt(data, offset); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}
