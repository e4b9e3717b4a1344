package device

import (
	"context"
	"fmt"
	"sync"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// answerBytes bounds what an [answers] holds.
const answerBytes = 256 << 10

// answers remembers the results of kernels that take no buffer, by name and arguments. When it is full it starts afresh.
type answers struct {
	mu    sync.Mutex // Guards the fields below.
	byKey map[string][]uint64
	size  int
}

func (a *answers) find(key string) ([]uint64, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	results, ok := a.byKey[key]
	return results, ok
}

func (a *answers) add(key string, results []uint64) {
	const entryOverhead = 64
	size := entryOverhead + len(key) + 8*len(results)
	if size > answerBytes {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byKey == nil || a.size+size > answerBytes {
		a.byKey = map[string][]uint64{}
		a.size = 0
	}
	a.byKey[key] = results
	a.size += size
}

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
			request.Size += (buffer.Len()/memory.Alignment + 1) * memory.Alignment
		}
		request.Arguments = append(request.Arguments, wire.KernelArgument{IsBuffer: true, Offset: places[buffer], Length: buffer.Len()})
	}
	if len(places) > 0 {
		return p.callWithBuffers(ctx, request, places)
	}
	key := fmt.Sprint(request)
	if answer, ok := p.answers.find(key); ok {
		return answer, nil
	}
	results, err := p.request(ctx, request, nil)
	if err == nil {
		p.answers.add(key, results)
	}
	return results, err
}

func (p *Provider) request(ctx context.Context, request wire.KernelRequest, buffers platform.File) ([]uint64, error) {
	request.ID = link.NewID()
	if buffers != nil {
		request.File = request.ID
	}
	var results []uint64
	if err := p.link.Request(ctx, wire.MethodCallKernel, request.ID, buffers, request, &results); err != nil {
		return nil, err
	}
	return results, nil
}

func (p *Provider) callWithBuffers(ctx context.Context, request wire.KernelRequest, places map[*vm.Buffer]int64) ([]uint64, error) {
	file, err := platform.Create(request.Size)
	if err != nil {
		return nil, p.memory.Exhausted(request.Size, err)
	}
	defer file.Close()
	for buffer, offset := range places {
		data, err := buffer.Bytes()
		if err != nil {
			return nil, err
		}
		if _, err := file.WriteAt(data, offset); err != nil {
			return nil, p.memory.Exhausted(request.Size, err)
		}
	}
	results, err := p.request(ctx, request, file)
	if err != nil {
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
